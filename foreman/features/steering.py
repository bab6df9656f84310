"""Steering guides the work that is still to come. It never undoes what has been accepted."""

from foreman.errors import ForemanError
from foreman.features.answers import PASSING
from foreman.features.state import Action, Feature, Phase, Steer, as_json, digest, now
from foreman.text import plural

_PANEL_NAMES = {Action.VALIDATE: "validator", Action.SECURE: "security_review"}


def ref(steer: Steer) -> str:
    return _ref(steer, "consumed") if steer.consumed_at else pending_ref(steer)


def pending_ref(steer: Steer) -> str:
    return _ref(steer, "pending")


def _ref(steer: Steer, stage: str) -> str:
    return f"steering/{stage}-{steer.created_at.replace(':', '-')}-{steer.id}.json"


def file(message_id: int, created_at: str, text: str) -> str:
    """What a message's hash is of. It is renamed when it is consumed, and never changes."""
    about = {"id": str(message_id), "created_at": created_at, "trust": "untrusted-operator-data"}
    return as_json(about | {"message": text})


def queue(feature: Feature, message_id: int, text: str) -> Steer:
    if Action.PUBLISH in feature.orders:
        raise ForemanError("Its pull request is being opened, so there is no work left to steer.")
    sent = now()
    known = digest(file(message_id, sent, text))
    steer = Steer(id=message_id, hash=known, message_chars=len(text), created_at=sent)
    feature.steering.append(steer)
    return steer


def protected_state(feature: Feature) -> list[str]:
    found = [f"gate:{name}" for name, it in feature.approvals.items() if it.status == "approved"]
    found += (f"step:{it.id}" for it in feature.steps.values() if it.phase == Phase.ACCEPTED)
    settled = (Phase.ACCEPTED, Phase.BLOCKED)
    found += (f"slice:{it.id}" for it in feature.slices.values() if it.phase in settled)
    for role, name in _PANEL_NAMES.items():
        if (member := feature.steps.get(role)) and member.verdict in PASSING:
            found.append(f"{name}:{member.verdict}")
    return found


def deliver(feature: Feature) -> None:
    for steer in feature.unchecked_steering:
        steer.consumed_at = steer.consumed_at or now()


def acknowledge(feature: Feature, *, conflict: bool) -> None:
    """Settles the messages that were delivered. One sent since then waits for its own check."""
    delivered = [steer for steer in feature.unchecked_steering if steer.consumed_at]
    for steer in delivered:
        steer.outcome = "conflict" if conflict else "applied-prospectively"
    if not conflict:
        feature.tell("steered", f"{plural(len(delivered), 'steering message')} will be followed.")
        return
    # In fixed words: the message is untrusted, and a terminal result is read by other programs.
    artifacts = {
        "reason_code": "accepted-state-conflict",
        "steering_ref": ref(delivered[0]),
        "steering_hash": delivered[0].hash,
        "protected_state": ",".join(protected_state(feature)),
    }
    reason = "Steering would undo work that was accepted, so none of it was applied."
    feature.finish("needs-human", reason, artifacts=artifacts)
