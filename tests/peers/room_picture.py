"""Photographs the teacher's page of a busy room: room_picture.py JOIN-LINK TEACHER-LINK PNG"""

import sys
from io import BytesIO

from browser import browser
from PIL import Image
from room_attendee import Attendee
from room_gestures import speed_up

join_link, teacher_link, path = sys.argv[1:]
# How long each attendee takes over a job. The last one finishes none, and then crashes.
PACES = {
    "quick": 0.1,
    "steady": 0.9,
    "slow": 30,
    "keen": 0.3,
    "busy": 3,
    "calm": 0.7,
    "chatty": 0.5,
    "unlucky": None,
}

with browser("chromium", (1280, 720)) as projector:
    projector.get(teacher_link)
    attendees = {name: Attendee(join_link, name, seconds) for name, seconds in PACES.items()}
    projector.wait_for_text("#headcount", str(len(PACES)))
    speed_up(projector, 5)
    projector.find("#flow").click()

    def await_done(count: int) -> None:
        projector.wait_for("progress", lambda: int(projector.find("#done").text) >= count)

    await_done(35)
    attendees["unlucky"].send(type="crash")
    await_done(75)
    attendees["chatty"].say("Hello from the back row")
    await_done(80)
    attendees["keen"].say("Who gets this one?")
    await_done(84)
    picture = Image.open(BytesIO(projector.get_screenshot_as_png()))
    # A palette makes the file several times smaller.
    picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
