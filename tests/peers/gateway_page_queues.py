"""How the gateway's page takes a queue's jobs."""

import json
from urllib.request import urlopen

from gateway_rig import (
    SITE,
    WORK,
    choose,
    gateway,
    open_page,
    page,
    post,
    pull,
    take_jobs,
    value_of,
    wait_for_list,
    work_out,
)


def wait_for_warning() -> None:
    page.wait_for_text("#warning", "takes its jobs")


def assert_untouched(name: str, port: str) -> None:
    """Jobs go to the receivers in turn, so the page would get one of these if it were watching."""
    for job in "abcd":
        post(name, job)
    with pull(port) as worker:
        assert [worker.recv_string() for _ in range(4)] == list("abcd")


def check_a_queue_is_only_taken_after_a_warning() -> None:
    open_page()
    choose("Work", "Not watching")
    wait_for_warning()
    assert_untouched("Work", work_out)
    take_jobs()
    page.wait_for_text("#status", "Taking the jobs of Work")
    post("Work", "mine")
    wait_for_list("mine")

    page.refresh()
    take_jobs()
    page.wait_for_text("#status", "Taking")
    gateway.kill()
    gateway.start()
    wait_for_warning()
    assert_untouched("Work", work_out)

    with urlopen(f"{SITE}/destinations/Work"):
        take_jobs()
        page.wait_for_text("#status", "already has one")
    # The refusal goes when its cause does.
    wait_for_warning()


def check_a_restart_never_leads_to_another_destination() -> None:
    open_page()
    gateway.kill()
    gateway.start(WORK)
    page.wait_for_text("#status", "does not serve Chat")
    assert value_of("#destination") == "Chat" and not page.find("#publish").is_displayed()
    gateway.kill()
    gateway.start(WORK.replace("Work", "Chat"))
    wait_for_warning()
    assert_untouched("Chat", work_out)


def check_it_counts_the_jobs_that_it_took_and_did_not_keep() -> None:
    open_page()
    choose("Work", "Not watching")
    take_jobs()
    page.wait_for_text("#status", "Taking")
    for number in range(530):
        post("Work", str(number))
    wait_for_list(*map(str, range(529, 29, -1)))
    page.wait_for_text("#shortfall", "30 jobs taken and gone for good")
    assert page.find("#shortfall").text.startswith("30 jobs")


def check_stopping_in_a_flood_loses_no_job_and_repeats_none() -> None:
    open_page()
    choose("Work", "Not watching")
    take_jobs()
    page.wait_for_text("#status", "Taking")
    # The requests block the script, so the browser confirms jobs that the page has yet to see.
    page.execute_script("""for (let number = 0; number < 50; number++) {
            const request = new XMLHttpRequest();
            request.open("POST", "destinations/Work", false);
            request.send(number);
        }
        document.getElementById("watch").click();""")
    page.wait_for_text("#status", "Not watching")
    post("Work", "50")
    with urlopen(f"{SITE}/destinations/Work") as events:
        event = next(line for line in events if line.startswith(b"data: "))
    first_left = int(json.loads(event.removeprefix(b"data: "))["frames"][0])
    assert first_left > 0
    wait_for_list(*map(str, reversed(range(first_left))))
    page.wait_for_text("li", "Stopped watching")
