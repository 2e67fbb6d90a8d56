"""Tells Tutti how a playbook has fared, and what it gave to set_stats."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "tutti"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_stats(self, stats):
        results = {
            "ran": bool(stats.processed),
            "lost": any(stats.ok.get(host) for host in stats.dark),
            # What is set for the whole run comes last, and so wins.
            "stats": [stats.custom[host] for host in sorted(stats.custom, key=lambda host: (host == "_run", host))],
        }
        with open(os.path.join(os.path.dirname(__file__), "results.json"), "w", encoding="utf-8") as file:
            json.dump(results, file, default=str, ensure_ascii=False)
