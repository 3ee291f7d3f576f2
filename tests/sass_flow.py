"""Follows the branches of disassembled kernels."""

import re

LINE = re.compile(r"^(\S+):$|^\s+/\*\w+\*/\s+(@\S+)?\s*(.*?)\s*;", re.MULTILINE)
GLOBAL_ACCESS = re.compile(r"(LDG|LDGSTS|STG|LD|ST|ATOM|ATOMG|RED|REDG|UTMALDG|UTMASTG)\b")
PRODUCT = re.compile(r"[HQI]GMMA\.64x(\d+)x\S+ R(\d+), (?:R(\d+))?")
PRODUCT_WAIT = re.compile(r"WARPGROUP\.DEPBAR\.LE gsb0, 0x(\d)")


def reachable(sass, entry, state, step):
    """Each instruction that a thread can reach, with each state that it can have there.
    step(instruction, state) gives the next state, or None to go no further."""
    lines = LINE.findall(sass)
    places = {label: at for at, (label, _, _) in enumerate(lines) if label}
    pending, reached = [(places[entry], state)], set()
    while pending:
        at, state = visit = pending.pop()
        _, guard, instruction = lines[at]
        if visit in reached or (state := step(instruction, state)) is None:
            continue
        reached.add(visit)
        targets = [] if instruction.startswith("BSSY") else re.findall(r"`\((\S+)\)", instruction)
        pending += [(places[label], state) for label in targets]
        if guard or not re.fullmatch(r"EXIT|RET.*|BPT.*|BRA `.*", instruction):
            pending.append((at + 1, state))
    return [(lines[at][2], state) for at, state in sorted(reached)]


def accesses_before_waiting(sass, entry):
    """The accesses to global memory that a thread can reach before any griddepcontrol.wait."""
    early = reachable(sass, entry, (), lambda each, state: None if each == "ACQBULK" else state)
    return [instruction for instruction, _ in early if GLOBAL_ACCESS.match(instruction)]


def products_after(instruction, groups):
    """`groups` has the registers of each group of products in flight. The last is still open."""
    if wait := PRODUCT_WAIT.match(instruction):
        return groups[-1 - int(wait[1]) :]
    if not (product := PRODUCT.match(instruction)):
        return groups
    width, accumulators, a = product.groups()
    registers = {*range(int(accumulators), int(accumulators) + int(width) // 2)}
    registers |= {*range(int(a), int(a) + 4)} if a else set()
    groups = (*groups[:-1], tuple(sorted({*groups[-1], *registers})))
    return (*groups, ()) if instruction.endswith("gsb0") else groups


def touches_of_products_in_flight(sass, entry):
    """The instructions that use a register of a wgmma before the wait for it."""
    return [
        instruction
        for instruction, groups in reachable(sass, entry, ((),), products_after)
        if not PRODUCT.match(instruction)
        and any(int(r) in group for r in re.findall(r"\bR(\d+)", instruction) for group in groups)
    ]
