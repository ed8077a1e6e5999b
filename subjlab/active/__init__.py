"""Active learning: ``suggest``, ``plan``, ``PoolClassifier``, and the URD method of He et al."""

lazy from subjlab.active.planning import PlanKind, build_plan
lazy from subjlab.active.urd import GaussianProcessInformation, select_urd_batch

__all__ = ["GaussianProcessInformation", "PlanKind", "build_plan", "select_urd_batch"]
