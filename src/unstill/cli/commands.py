"""The table of commands. Each is the function of that name in the module of that name, loaded when it is run."""

COMMANDS = {
    "demo": "Draw a short scene and scan it, to see what unstill does.",
    "scan": "Find motion events in videos, directories or streams; write clips and a page.",
    "watch": "Watch live cameras: record events, send notifications, and serve a page.",
    "segment": "Write a mask of what moves for every frame.",
    "track": "Follow every object: its boxes, its path, and counts across lines.",
    "measure": "Measure saved tracks again, with other lines, zones or a calibration.",
    "activities": "Find the usual kinds of movement among tracks, and the unusual tracks.",
    "key": "Cut the foreground out of a fixed shot, with no green screen.",
    "evaluate": "Score models against true masks, event times or tracks.",
    "tune": "Find the settings that score best on your labels.",
    "synth": "Make labelled test scenes.",
    "models": "List the models, their parameters and their papers.",
}

# The parser would show an optional argument as "ARGS".
USAGES = {
    "scan": "Usage: unstill scan [OPTIONS] INPUT...",
    "watch": "Usage: unstill watch [OPTIONS] FILE|URL...",
    "models": "Usage: unstill models [OPTIONS] [NAME]",
}
