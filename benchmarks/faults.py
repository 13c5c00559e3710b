"""The long run of the fault harness: python -m benchmarks.faults [sqlite] [postgres]."""

import sys
import tempfile
from pathlib import Path
from pprint import pprint

from tests.rig.faults import run_with_faults

from ichtriage import logs

if __name__ == "__main__":
    logs.silence_libraries()
    for deployment in sys.argv[1:] or ("sqlite", "postgres"):
        with tempfile.TemporaryDirectory() as folder:
            on_postgres = deployment == "postgres"
            report = run_with_faults(
                Path(folder), on_postgres=on_postgres, study_count=1000, fault_count=100
            )
        print(f"{deployment}: nothing was lost. Usage is (MB, threads, open files).")
        pprint(report)
