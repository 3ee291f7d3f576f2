// Reads and runs inline PTX, and gives the meaning of its plainer instructions.
#include "formats.h"
#include "machine.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace emulated {

namespace {

using Program = std::vector<Instruction>;
constexpr size_t MOST_LOCALS = 8;

std::vector<std::string> split(const std::string &text, const char *separators) {
    std::vector<std::string> parts;
    for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;) {
        parts.push_back(text.substr(at, text.find_first_of(separators, at) - at));
        at += parts.back().size();
    }
    return parts;
}

void nothing(const Step &) {}

template <typename Narrow> void narrow_pair(const Step &step) {
    const Narrow pair[] = {Narrow(step.get<float>(2)), Narrow(step.get<float>(1))};
    step.set(0, __builtin_bit_cast(unsigned, pair));
}

template <typename Narrow> void fma_pairs(const Step &step) {
    const auto part = [&](size_t term, int half) {
        return float(__builtin_bit_cast(Narrow, uint16_t(step.bits(term) >> 16 * half)));
    };
    const Narrow pair[] = {Narrow(std::fma(part(1, 0), part(2, 0), part(3, 0))),
                           Narrow(std::fma(part(1, 1), part(2, 1), part(3, 1)))};
    step.set(0, __builtin_bit_cast(unsigned, pair));
}

void by_truth_table(const Step &step) {
    unsigned result = 0;
    for (unsigned row = 0; row < 8; row++) {
        unsigned matches = step.get<unsigned>(4) >> row & 1 ? ~0U : 0;
        for (int i = 1; i <= 3; i++)
            matches &= row >> (3 - i) & 1 ? step.get<unsigned>(i) : ~step.get<unsigned>(i);
        result |= matches;
    }
    step.set(0, result);
}

void load(const Step &step, const char *from) {
    const size_t count = step.count() - 1, bytes = step.has("f64") ? 8 : step.has("b16") ? 2 : 4;
    if (uintptr_t(from) % (count * bytes)) fault("a misaligned load");
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        std::memcpy(&bits, from + i * bytes, bytes);
        step.set_bits(i, bits);
    }
}

// Its own time, which the host's load does not disturb. EMULATED_NEIGHBOUR is another program.
void read_timer(const Step &step) {
    static uint64_t now;
    step.set(0, now += getenv("EMULATED_NEIGHBOUR") ? 2000000 : 50000);
}

void max_keeping_nan(const Step &step) {
    const float a = step.get<float>(1), b = step.get<float>(2);
    step.set(0, std::isnan(a) || a > b ? a : b);
}

void atomic(const Step &step) {
    unsigned &word = *step.get<unsigned *>(1);
    const unsigned old = word, other = step.get<unsigned>(2);
    if (step.has("inc")) word = old >= other ? 0 : old + 1;
    if (step.has("cas") && old == other) word = step.get<unsigned>(3);
    step.set(0, old);
}

const std::vector<Meaning> plain_meanings = {
    {"atom.acq_rel.gpu.global.inc", atomic},
    {"atom.acquire.gpu.global.cas", atomic},
    {"%%globaltimer", read_timer},
    {"fence", nothing},
    {"prefetch", nothing},
    {"setmaxnreg", nothing},
    {"griddepcontrol", nothing},
    {"bra", nothing},
    {"setp.ne", [](const Step &s) { s.set(0, s.bits(1) != s.bits(2)); }},
    {"selp", [](const Step &s) { s.set_bits(0, s.bits(s.bits(3) ? 1 : 2)); }},
    {"max.NaN.f32", max_keeping_nan},
    {"lg2.approx", [](const Step &s) { s.set(0, std::log2(s.get<float>(1))); }},
    {"mapa", [](const Step &s) { s.set_bits(0, (s.bits(1) & 0xffffff) | s.bits(2) << 24); }},
    {"ld.global", [](const Step &s) { load(s, s.get<const char *>(s.count() - 1)); }},
    {"ld.shared", [](const Step &s) { load(s, shared_pointer(s.get<unsigned>(s.count() - 1))); }},
    {"bar.red.or",
     [](const Step &s) {
         s.set(0, sync_block(s.bits(3), s.get<unsigned>(1), s.get<unsigned>(2)));
     }},
    {"barrier.cluster.arrive", [](const Step &) { arrive_at_cluster(); }},
    {"barrier.cluster.wait", [](const Step &) { await_cluster(); }},
    {"cvt.f32.f16", [](const Step &s) { s.set(0, float(s.get<_Float16>(1))); }},
    {"cvt.rn.f16.f32", [](const Step &s) { s.set(0, _Float16(s.get<float>(1))); }},
    {"cvt.rn.bf16.f32", [](const Step &s) { s.set(0, Bfloat(s.get<float>(1))); }},
    {"cvt.rn.f16x2.f32", narrow_pair<_Float16>},
    {"cvt.rn.bf16x2.f32", narrow_pair<Bfloat>},
    {"lop3.b32", by_truth_table},
    {"fma.rn.f16x2", fma_pairs<_Float16>},
    {"fma.rn.bf16x2", fma_pairs<Bfloat>},
    {"cvt.rna.tf32.f32", [](const Step &s) { s.set(0, round_to_tf32(s.get<unsigned>(1))); }},
};

auto meaning_of(const std::string &name) {
    Meaning best = {"", nullptr};
    for (const auto *meanings : {&plain_meanings, &copy_meanings, &tensor_meanings})
        for (const Meaning &each : *meanings)
            if (name.rfind(each.start, 0) == 0 && strlen(each.start) > strlen(best.start))
                best = each;
    if (!best.run) fault(("no such instruction: " + name).c_str());
    return best.run;
}

Program parse(const char *text) {
    Program program;
    std::map<std::string, int> locals = {{"_", 0}}, labels;
    for (const std::string &statement : split(text, ";")) {
        std::vector<std::string> tokens = split(statement, " \n\t,[]{}");
        if (tokens.empty()) continue;
        if (tokens[0] == ".reg") {
            for (size_t i = 2; i < tokens.size(); i++) locals.emplace(tokens[i], locals.size());
            continue;
        }
        Instruction instruction = {{}, {}, nullptr, -1, -1, false};
        auto token = tokens.begin();
        if (token->back() == ':') labels[split(*token++, ":")[0]] = int(program.size());
        if (token->front() == '@') {
            instruction.negated = (*token)[1] == '!';
            instruction.guard = locals.at(split(*token++, "@!")[0]);
        }
        const bool reads_special = tokens.back().rfind("%%", 0) == 0;
        instruction.run = meaning_of(reads_special ? tokens.back() : *token);
        if (reads_special) tokens.pop_back();
        instruction.words = split(*token++, ".");
        if (instruction.words[0] == "bra") instruction.target = labels.at(*token++);
        for (; token != tokens.end(); ++token)
            instruction.terms.push_back(
                token->front() == '%'  ? Term{Term::PARAMETER, std::stoul(token->substr(1))}
                : locals.count(*token) ? Term{Term::LOCAL, uint64_t(locals[*token])}
                                       : Term{Term::NUMBER, std::stoul(*token, nullptr, 0)});
        program.push_back(instruction);
    }
    if (locals.size() > MOST_LOCALS) fault("too many registers in one asm statement");
    return program;
}

} // namespace

bool Step::has(const char *word) const {
    return std::count(instruction.words.begin(), instruction.words.end(), word) > 0;
}

uint64_t Step::bits(size_t index) const {
    const Term term = instruction.terms.at(index);
    if (term.kind != Term::PARAMETER)
        return term.kind == Term::LOCAL ? locals[term.value] : term.value;
    uint64_t value = operands[term.value].bits;
    if (variable(index)) std::memcpy(&value, variable(index), operands[term.value].bytes);
    return value;
}

void Step::set_bits(size_t index, uint64_t value) const {
    const Term term = instruction.terms.at(index);
    if (term.kind == Term::LOCAL) {
        locals[term.value] = value;
    } else {
        std::memcpy(variable(index), &value, operands[term.value].bytes);
    }
}

void run_ptx(const char *text, const void *&parsed, std::initializer_list<Operand> operands) {
    static std::map<std::string, Program> programs;
    if (!parsed) parsed = &programs.emplace(text, parse(text)).first->second;
    const Program &program = *static_cast<const Program *>(parsed);
    uint64_t locals[MOST_LOCALS] = {};
    for (size_t at = 0; at < program.size();) {
        const Instruction &next = program[at++];
        if (next.guard >= 0 && (locals[next.guard] != 0) == next.negated) continue;
        if (next.target >= 0) at = next.target;
        next.run({next, operands.begin(), locals});
    }
}

void Queue::commit() { groups.push_back(std::exchange(open, {})); }

void Queue::wait(size_t pending) {
    for (; groups.size() > pending; groups.pop_front())
        for (const auto &work : groups.front()) work();
}

bool Queue::idle() const {
    return open.empty() &&
           std::all_of(groups.begin(), groups.end(), [](const auto &each) { return each.empty(); });
}

namespace {
std::map<unsigned, Queue> queues;
unsigned key_of(int kind) { return (place.rank * MOST_THREADS + place.index) * 4 + kind; }
} // namespace

Queue &queue_of_thread(QueueKind kind) { return queues[key_of(kind)]; }

void end_thread() {
    for (auto each = queues.lower_bound(key_of(0)); each != queues.end() && each->first < key_of(4);
         each = queues.erase(each))
        if (!each->second.idle()) fault("a thread ended with asynchronous work in flight");
}

} // namespace emulated
