"""A client of Wheelfarm, a build farm for TensorFlow wheels.

    import wheelfarm

    print(wheelfarm.Farm().build(tf="2.15", caps="RTX 4090").pip_command)
"""

from ._errors import FarmError, InvalidRequest, JobFailed, Refused, Unavailable
from ._farm import Farm
from ._results import Check, Job, Plan, Wheel

__all__ = ["Check", "Farm", "FarmError", "InvalidRequest", "Job", "JobFailed", "Plan", "Refused", "Unavailable",
           "Wheel"]
