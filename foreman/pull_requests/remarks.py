"""Whether a remark asks for anything. Whatever is in doubt is taken as a request."""

import re

_LONGEST = 2000

_PLACE = re.compile(r"^\S+:\d+: ", re.MULTILINE)  # of a comment on a line
_MENTION = re.compile(r"(?<!\w)@[\w-]+")
_OBJECTION = re.compile(r"[?\uff1f❓❔⁉👎❌⛔🚫🛑🐛⚠]|(?<!\w)-1|:-?\(")
_FRIENDLY_EMOJI = re.compile(
    r":(\+1|thumbsup|tada|rocket|shipit|heart|pray|clap|100|fire|sparkles|smile|ok_hand"
    r"|raised_hands|white_check_mark|heavy_check_mark):|\+1|<3"
)
_COURTESIES = re.compile(
    r"""(?>(?:(?:
        lgtm | sgtm | ack | ok | okay | approved? | ship[ ]it | cheers | thx | ty
      | (?:many[ ])?(?:thanks|thank[ ]you) (?:[ ](?:a[ ]lot|so[ ]much|very[ ]much|again))?
        (?:[ ]for[ ](?:this|that|the[ ](?:fix|change|update|answer|explanation|reply|pr)))?
      | (?:(?:this|that|it|all)[ ])?(?:looks?|sounds|seems)[ ](?:good|great|fine)(?:[ ]to[ ]me)?
        (?:[ ]now)?
      | (?:very[ ]|really[ ])?(?:nice|great|good|excellent|awesome)(?:[ ](?:work|job|one|stuff))?
      | perfect | cool | neat | well[ ]done | all[ ]good | good[ ]to[ ](?:go|merge) | love[ ]it
      | fine[ ]by[ ]me | works[ ]for[ ]me | (?:that[ ])?makes[ ]sense | got[ ]it | understood
    )[ ])*)""",
    re.VERBOSE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_POLITE_REQUEST = re.compile(
    r"\b(?:(?:can|could|would|will)(?:n.?t)? (?:you|we|this|it)"
    r"(?! (?:please )?(?:explain|clarify|tell|say)\b)"
    r"|should|shall|why not|why don.?t|how about|what about|mind|maybe|perhaps"
    r"|please(?! (?:explain|clarify|tell|say)\b))"
)


def is_courtesy(remark: str) -> bool:
    """Nothing but thanks, approval or emoji."""
    if len(remark) > _LONGEST:
        return False
    text = _MENTION.sub(" ", _PLACE.sub("", remark.casefold()))
    words = re.findall(r"[^\W_]+", _FRIENDLY_EMOJI.sub(" ", text))
    spaced = "".join(f"{word} " for word in words)
    return not _OBJECTION.search(text) and bool(_COURTESIES.fullmatch(spaced))


def is_question(remark: str) -> bool:
    """It asks only for an answer. "Could you rename it?" asks for a change."""
    own = "\n".join(line for line in remark.casefold().splitlines() if not line.startswith(">"))
    said = [it.strip() for it in _SENTENCE_END.split(own) if not is_courtesy(it)]
    return bool(said) and all(it.endswith("?") and not _POLITE_REQUEST.search(it) for it in said)
