"""Which parts of an observation every later release must reproduce."""

from copy import deepcopy


def promised(observation):
    """Leave out what depends on the incident model, on batches, or on reads of the weights."""
    observation = deepcopy(observation)
    for moment, seen in observation.items():
        if moment == "later":
            # Whether a verdict comes before a change of the same batch depends on the batch.
            seen["events"].sort(key=lambda event: event["type"] == "change")
        for experiment in seen["experiments"].values():
            for arm in experiment["arms"].values():
                del arm["share"]
                # The default policy now leaves traffic with an arm that the watch has doubts of.
                if moment == "later" and experiment["policy"] == "glr-klucb":
                    del arm["weight"]
            for incident in experiment["open_incidents"]:
                del incident["summary"]
            if moment == "later":
                del experiment["open_incidents"], experiment["incidents"]
            report = experiment["report"]
            if "plans" in report:
                # Reading the weights can make a new plan, but only one. More come from the state.
                report["plans"] = report["plans"] > 1
                del report["plan_value"]
    return observation
