"""As `tests.fake_crossfind`, with watchers that wait a tenth as long."""

from app.sync import quiet_period, watcher
from tests import fake_crossfind


def hurry_watchers(set_attribute=setattr):
    set_attribute(quiet_period, "SECONDS", 0.2)
    set_attribute(watcher, "_GLANCE_SECONDS", 0.3)
    set_attribute(watcher, "_SHORTEST_REST", 1.0)
    set_attribute(watcher, "_BUSY_SECONDS", 0.05)
    set_attribute(watcher, "_BURST_SECONDS", 0.01)


if __name__ == "__main__":
    hurry_watchers()
    fake_crossfind.run()
