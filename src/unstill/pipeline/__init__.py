"""The frame loop and the stages that every job shares."""
