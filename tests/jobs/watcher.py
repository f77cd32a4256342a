def interrupt():
    raise KeyboardInterrupt


class Watcher:
    """Counts the steps of one stage of a job, and acts after some of them."""

    def __init__(self, stage, after=None, act=interrupt):
        self.stage, self.after, self.act, self.done = stage, after, act, 0

    def begin(self, description, total):
        self.counting = description.startswith(self.stage)

    def advance(self, steps):
        self.done += steps * self.counting
        if self.counting and self.done == self.after:
            self.act()
