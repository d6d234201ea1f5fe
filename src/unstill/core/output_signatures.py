"""Recognition of the files that unstill wrote, by content, so that it holds after a copy and on another machine."""

import mmap
import re
from pathlib import Path

MEDIA_SIGNATURE = "Written by unstill"
"""A metadata value in each image and video that unstill encodes. Copied event clips have none, so no other command
replaces one by default."""

_MEDIA_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".png", ".jpg", ".jpeg", ".svg", ".pdf"}
_MEDIA_SEARCH_BYTES = 16 << 20  # MP4 stores its tags after the sample tables, at either end of the file.
_HEADER_BYTES = 8192

# Each is matched at the start of the file. A CSV file saved by a spreadsheet has CRLF line ends, and does not match.
_HEADER_PATTERNS = {
    "HTML page": r"<!doctype html>\s(?s:.*?) · unstill</title>",
    "scan JSON": r'\{"version": ?\d+, ?"files": ?\[',
    "scan CSV": r"type,path,status,start,end,length,score,[^\r\n]*\n",
    "scan EDL": r"TITLE: unstill events\r?\n",
    "tracks CSV": r"frame,time,id,x,y,width,height,area,vx,vy,state[^\r\n]*\n",
    "MOT results": r"(?:\d+,\d+(?:,-?\d+\.\d){4},1,-1,-1,-1\n)+[\d,.-]*\Z",
    "track summary CSV": r"id,start,end,duration,distance[^\r\n]*,speed[^\r\n]*\n",
    "line counts CSV": r"line,direction,count(?:,(?:label|start|mean_speed)[^\r\n]*)?\n",
    "crossings CSV": r"time,id,line,direction,speed[^\r\n]*\n",
    "zone visits CSV": r"zone,id,start,end,duration\n",
    "immobility bouts CSV": r"id,immobile_from,immobile_to,duration\n",
    "activities CSV": r"id,[^\r\n]*,unusualness,[^\r\n]*\n",
    "tuned settings": r"# From unstill tune\. ",
    "scene record": r'\{\s+"version": \d+,\s+"background": ',
    "saved model": r'PK\x03\x04(?s:.{26})header\.npy(?s:.*?)\{"format_version":\d+,"model":',
}
_HEADER = re.compile("|".join(_HEADER_PATTERNS.values()).encode())


def is_unstill_output(path: Path) -> bool:
    """Return True if the regular file `path` is recognisably an output of unstill. An unreadable file is not."""
    try:
        with path.open("rb") as file:
            if _HEADER.match(file.read(_HEADER_BYTES)):
                return True
            if path.suffix.lower() not in _MEDIA_SUFFIXES:
                return False
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                signature = MEDIA_SIGNATURE.encode()
                return (
                    content.find(signature, 0, _MEDIA_SEARCH_BYTES) >= 0
                    or content.rfind(signature, max(len(content) - _MEDIA_SEARCH_BYTES, 0)) >= 0
                )
    except OSError, ValueError:
        return False
