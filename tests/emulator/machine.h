// What the parts of the emulated GPU share: instructions, number formats and asynchronous work.
//
// Asynchronous work is done as late as its rules allow, and its destination is poisoned at once. So
// a missing wait, or a buffer that is reused too soon, gives a wrong result every time.
#pragma once

#include "ptx.h"
#include "threads.h"

#include <deque>
#include <string>
#include <vector>

namespace emulated {

struct Term {
    enum { PARAMETER, LOCAL, NUMBER } kind;
    uint64_t value;
};

class Step;

struct Instruction {
    std::vector<std::string> words; // of its name, between the dots
    std::vector<Term> terms;        // its operands, with brackets and braces flattened
    void (*run)(const Step &step);
    int guard, target; // a predicate and a label's place, or -1
    bool negated;
};

// An instruction as one thread runs it.
class Step {
  public:
    const Instruction &instruction;
    const Operand *operands;
    uint64_t *locals;

    bool has(const char *word) const;
    size_t count() const { return instruction.terms.size(); }
    uint64_t bits(size_t term) const;
    void set_bits(size_t term, uint64_t bits) const;
    void *variable(size_t term) const { return operands[instruction.terms[term].value].output; }

    template <typename T> T get(size_t term) const {
        const uint64_t all = bits(term);
        T value;
        std::memcpy(&value, &all, sizeof value);
        return value;
    }

    template <typename T> void set(size_t term, T value) const {
        set_bits(term, input(value).bits);
    }
};

// An instruction is known by how its name starts. The longest match counts.
struct Meaning {
    const char *start;
    void (*run)(const Step &step);
};

extern const std::vector<Meaning> copy_meanings, tensor_meanings;

// One thread's asynchronous work of one kind, in the groups that it has committed.
struct Queue {
    std::vector<std::function<void()>> open;
    std::deque<std::vector<std::function<void()>>> groups;

    void commit();
    void wait(size_t pending);
    bool idle() const;
};

enum QueueKind { COPIES, STORES, PRODUCTS };
Queue &queue_of_thread(QueueKind kind);

// For the scheduler.
void end_thread();
bool land_one_transfer();
void end_cluster();

// What the emulated cuTensorMapEncodeTiled writes.
struct TensorMap {
    char *base;
    uint64_t stride[5];
    uint32_t extent[5];
    uint16_t box[5], step[5], rank, swizzle;
    bool rounds_to_tf32;
};

inline unsigned swizzle(unsigned address, unsigned row_bytes) {
    return row_bytes ? address ^ (address >> 3 & (row_bytes - 16)) : address;
}

} // namespace emulated
