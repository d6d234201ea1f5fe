"""What scenes are drawn with: canvases, shapes, textures and perspective."""
