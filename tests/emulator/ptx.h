// Inline PTX. The emulated NVRTC turns each asm statement into a call that interprets its text.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace emulated {

struct Operand {
    void *output; // or null
    uint64_t bits;
    unsigned bytes;
};

template <typename T> Operand output(T &variable) { return {&variable, 0, sizeof variable}; }

template <typename T> Operand input(T value) {
    Operand operand = {nullptr, 0, sizeof value};
    std::memcpy(&operand.bits, &value, sizeof value);
    return operand;
}

// `text` is a literal, and `parsed` a variable for that literal alone, which starts as null.
void run_ptx(const char *text, const void *&parsed, std::initializer_list<Operand> operands);

} // namespace emulated
