"""Tells Tutti how a playbook has fared, and what it gave to set_stats."""

import json
import re
from pathlib import Path
from typing import Any, Callable

from ansible import context
from ansible.executor.stats import AggregateStats
from ansible.plugins.callback import CallbackBase

HERE = Path(__file__).parent
# With these, ssh has never logged in.
NO_LOGIN = re.compile(r"connect to host|Could not resolve hostname|Permission denied|Host key verification failed")
# These run on this machine, whatever their host is.
LOCAL = {"assert", "debug", "fail", "include_role", "include_tasks", "include_vars", "meta", "pause", "set_fact", "set_stats"}


def is_implicit(task: Any) -> bool:
    """Ansible adds these to every play or role, and runs them whatever the tags."""
    return "always" in task.tags and task.action.split(".")[-1] in ("gather_facts", "validate_argument_spec")


def is_selected(task: Any) -> bool:
    """A task that runs only for its tag `always` doesn't show that the action's tags match anything."""
    asked = set(context.CLIARGS.get("tags") or ["all"])
    return "always" not in task.tags or bool(asked & {"all", "tagged", *task.tags})


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "tutti"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self.ran = self.lost = False
        self.tasks = 0
        self.stats: list = []
        # The hosts on which one of the playbook's own tasks has ended, and those on which one is running.
        self.touched: set = set()
        self.away: set = set()
        # Ansible adds up what its hosts give to set_stats, and hides it from callbacks under no_log.
        for name in ("set_custom_stats", "update_custom_stats"):
            setattr(AggregateStats, name, self.noting(getattr(AggregateStats, name)))

    def noting(self, method: Callable) -> Callable:
        def note(stats: AggregateStats, which: str, what: Any, host: Any = None) -> Any:
            self.stats.append({"task": self.tasks, "name": which, "value": json.loads(json.dumps(what, default=str))})
            return method(stats, which, what, host)

        return note

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self.tasks += 1

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        self.tasks += 1

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        here = host.vars.get("ansible_connection", task.connection) == "local" or task.delegate_to in ("localhost", "127.0.0.1")
        if not (here or is_implicit(task) or task.action.split(".")[-1] in LOCAL):
            self.away.add(host.name)
            (HERE / "away").touch()

    def ended(self, result: Any, ran: bool = True) -> None:
        if ran and not is_implicit(result._task):
            self.ran = self.ran or is_selected(result._task)
            self.touched.add(result._host.name)
        self.away.discard(result._host.name)
        if not self.away:
            (HERE / "away").unlink(missing_ok=True)

    def v2_runner_on_ok(self, result: Any) -> None:
        self.ended(result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self.ended(result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self.ended(result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        begun = not is_implicit(result._task) and not NO_LOGIN.search(str(result._result.get("msg")))
        if not result._task.ignore_unreachable:
            self.lost = self.lost or begun or result._host.name in self.touched
        self.ended(result, ran=False)

    def v2_playbook_on_stats(self, stats: AggregateStats) -> None:
        results = {
            "ran": self.ran,
            "failed": any(stats.failures.values()),
            "unreachable": any(stats.dark.values()),
            "lost": self.lost,
            "stats": self.stats,
        }
        (HERE / "results.json").write_text(json.dumps(results, ensure_ascii=False), encoding="utf-8")
