import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from app.media import formats
from app.media.formats import pdf
from app.media.isolation import ChildPool, OutOfMemory, Stopped
from app.media.room import Room
from app.runtime.limits import Limits
from index.errors import InvalidInput
from tests import files

MEGABYTE = 1 << 20


def pool(megabytes=100, cpu_seconds=60, **options):
    return ChildPool(2, megabytes * MEGABYTE, cpu_seconds, **options)


def wait_for_end(pid):
    with suppress(psutil.NoSuchProcess):
        for _ in range(3000):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.01)
        pytest.fail("The child lives on")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", "crashes"),
        ("while True: pass", "too long"),
        ("import time; held = b'x' * 200_000_000; time.sleep(60)", "memory"),
    ],
)
def test_a_child_that_fails_is_replaced(code, cause):
    children = pool(cpu_seconds=0.5 if cause == "too long" else 60)
    with pytest.raises(Stopped, match=cause):
        children.run(exec, code)
    assert children.run(abs, -1) == 1


def test_a_child_is_used_again_and_ends_when_idle():
    children = pool(idle_seconds=1)
    pid = children.run(os.getpid)
    assert children.run(os.getpid) == pid
    wait_for_end(pid)
    assert children.run(os.getpid) != pid


def test_a_blocked_call_holds_up_no_other(tmp_path):
    children, pipe = pool(), tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as threads:
        blocked = threads.submit(children.run, Path.read_text, pipe)
        with pipe.open("w") as writer:
            assert children.run(abs, -1) == 1
            writer.write("done")
        assert blocked.result() == "done"


def test_a_busy_child_ends_when_its_parent_is_killed():
    call = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
    code = f"from app.media.isolation import ChildPool; ChildPool(1, 1 << 30, 60).run(exec, {call!r})"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as parent:
        pid = int(parent.stderr.readline())
        parent.kill()
    wait_for_end(pid)


@pytest.mark.slow
def test_a_page_with_too_many_shapes_keeps_its_text_and_its_look(tmp_path, monkeypatch):
    shapes = b"".join(b"%d 0 9 9 re f\n" % x for x in range(601)) * 700
    (path := tmp_path / "map.pdf").write_bytes(files.text_pdf("Key", "Town map", drawing=shapes))
    monkeypatch.setattr(pdf, "_children", pool(120))
    with pytest.raises(OutOfMemory):
        pdf._children.run(pdf.child.survey, path, 2, False, False)
    _, page = formats.sections(path, "application/pdf", Limits())
    assert (page.modality, page.text, page.span) == ("image", "Town map", {"page": 2})
    with closing(formats.decoder(path, "application/pdf", Limits())) as decoder:
        picture = decoder.picture(page.span)
    assert [picture.getpixel((500, y)) for y in (700, picture.height - 5)] == [(255,) * 3, (0,) * 3]


def test_a_page_that_cannot_fit_is_refused_by_its_number(tmp_path, monkeypatch):
    words = b"BT /F1 1 Tf (a) Tj ET\n" * 400_000
    (path := tmp_path / "heavy.pdf").write_bytes(files.text_pdf("Fine", "Heavy", drawing=words))
    monkeypatch.setattr(pdf, "_children", pool(70))
    sections = formats.sections(path, "application/pdf", Limits())
    assert next(sections).text == "Fine"
    with pytest.raises(InvalidInput, match=r"Page 2 .* memory"):
        next(sections)


def test_pools_that_share_a_room_take_turns_and_never_both_have_a_child():
    room = Room(turn_seconds=0.05, gap_seconds=600)
    busy, other, is_served = pool(room=room), pool(room=room), threading.Event()
    first = busy.run(os.getpid)

    def keep_calling():
        while not is_served.is_set():
            busy.run(time.sleep, 0.01)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(keep_calling)
        try:
            assert not other.run(psutil.pid_exists, first)
        finally:
            is_served.set()


def test_idle_readers_end_before_a_model_loads():
    readers, reranker = pool(idle_seconds=600), pool(idle_seconds=600, downloads=True)
    model = pool(room=Room(turn_seconds=600, gap_seconds=600))
    with closing(readers), closing(reranker), closing(model):
        reader, kept = readers.run(os.getpid), reranker.run(os.getpid)
        assert not model.run(psutil.pid_exists, reader)
        assert reranker.run(os.getpid) == kept
