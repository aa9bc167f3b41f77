"""Put on a node's PYTHONPATH, this has it die where only a lack of memory could kill it.

While $KILLERS/pure exists, a `log` step kills. While $KILLERS/<job id> exists, loading that job does.
"""

import os
import signal
import sys

if "up" in sys.orig_argv:
    from relay.executor.interpreter.pure_steps import PURE_STEPS
    from relay.executor.jobs.history import History

    def _killing(real, name_of):
        def killing(*arguments):
            if os.path.exists(os.path.join(os.environ["KILLERS"], name_of(*arguments))):
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments)

        return killing

    PURE_STEPS["log"] = _killing(PURE_STEPS["log"], lambda *_: "pure")
    History.entries = _killing(History.entries, lambda history, tx, job_id, visits: job_id)
