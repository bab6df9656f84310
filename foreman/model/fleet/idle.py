"""Why a Slot has no turn in it."""

from enum import StrEnum


class Idle(StrEnum):
    RATE_LIMIT = "rate_limit"
    HOURS = "hours"
    CEILING = "ceiling"
    QUARANTINE = "quarantine"
    UNFUNDED = "unfunded"
    NO_HOST = "no_host"
    HELD_BACK = "held_back"
    NO_WORK = "no_work"
    BETWEEN_TURNS = "between_turns"
    NOT_RECORDED = "not_recorded"


WORDS = {
    Idle.RATE_LIMIT: "a rate limit",
    Idle.HOURS: "outside its hours",
    Idle.CEILING: "a ceiling",
    Idle.QUARANTINE: "a quarantine",
    Idle.UNFUNDED: "no funds",
    Idle.NO_HOST: "no host with room",
    Idle.HELD_BACK: "a Run's pause, Breaker or limit",
    Idle.NO_WORK: "no work",
    Idle.BETWEEN_TURNS: "between turns, or kept for a Verifier",
    Idle.NOT_RECORDED: "the control plane was down",
}
