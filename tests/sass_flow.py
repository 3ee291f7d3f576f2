"""Follows the branches of disassembled kernels."""

import re

LINE = re.compile(r"^(\S+):$|^\s+/\*\w+\*/\s+(@\S+)?\s*(.*?)\s*;", re.MULTILINE)
GLOBAL_ACCESS = re.compile(r"(LDG|LDGSTS|STG|LD|ST|ATOM|ATOMG|RED|REDG|UTMALDG|UTMASTG)\b")


def accesses_before_waiting(sass, entry):
    """The accesses to global memory that a thread can reach before any griddepcontrol.wait."""
    lines = LINE.findall(sass)
    places = {label: at for at, (label, _, _) in enumerate(lines) if label}
    pending, reached = [places[entry]], set()
    while pending:
        at = pending.pop()
        _, guard, instruction = lines[at]
        if at in reached or instruction == "ACQBULK":
            continue
        reached.add(at)
        pending += [places[label] for label in re.findall(r"`\((\S+)\)", instruction)]
        if guard or not re.fullmatch(r"EXIT|RET.*|BPT.*|BRA `.*", instruction):
            pending.append(at + 1)
    return [lines[at][2] for at in sorted(reached) if GLOBAL_ACCESS.match(lines[at][2])]
