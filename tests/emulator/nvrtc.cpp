// An NVRTC that compiles CUDA for the CPU, with g++ and device.h. A misaligned vector access traps,
// as it does on a GPU.
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <nvrtc.h>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

struct _nvrtcProgram {
    std::string source, log, cubin;
    std::vector<std::string> names, symbols;
};

namespace {

constexpr int ARCHITECTURES[] = {75, 80, 89, 90};

std::string read_file(const std::string &path) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
}

std::string symbol_for(const std::string &name) {
    std::string symbol = name;
    for (char &letter : symbol)
        if (!isalnum(letter)) letter = '_';
    return symbol;
}

// The place of the first of `marks` that is outside parentheses and strings.
size_t find_outside(const std::string &text, size_t at, const char *marks) {
    for (int depth = 0; depth > 0 || !strchr(marks, text.at(at)); at++) {
        if (text.at(at) == '"') at = text.find('"', at + 1);
        depth += (text.at(at) == '(') - (text.at(at) == ')');
    }
    return at;
}

// Each asm statement becomes a call of the interpreter, on the same lines.
std::string translate_asm(std::string text) {
    static const std::regex start(R"(\basm( volatile)?\()"), output(R"("[=+]\w"\()"),
        input(R"("\w"\()"), clobber(R"(:\s*"memory")");
    std::smatch found;
    for (size_t at = 0; std::regex_search(text.cbegin() + long(at), text.cend(), found, start);) {
        const size_t first = at + found.position(), inside = first + found.length();
        const size_t colon = find_outside(text, inside, ":)"),
                     last = find_outside(text, colon, ")");
        std::string operands = std::regex_replace(text.substr(colon, last - colon), clobber, "");
        for (size_t next = 0; (next = find_outside(operands + ")", next, ":,)")) < operands.size();)
            operands[next] = ' ';
        operands = std::regex_replace(operands, output, ", emulated::output(");
        operands = std::regex_replace(operands, input, ", emulated::input(");
        if (operands.find(',') != std::string::npos) operands[operands.find(',')] = ' ';
        const std::string call = "do { static const void *parsed; emulated::run_ptx(" +
                                 text.substr(inside, colon - inside) + ", parsed, {" + operands +
                                 "}); } while (0)";
        text.replace(first, last + 1 - first, call);
        at = first + call.size();
    }
    return text;
}

// The source as C++, and a Symbol for each name that was asked for and each extern "C" kernel.
std::string translate(const _nvrtcProgram &program) {
    static const std::regex dynamic_shared(
        R"(extern __shared__ (?:__align__\((\d+)\) )?([\w ]+) (\w+)\[\];)");
    static const std::regex plain_kernel(R"(extern "C" __global__ void (\w+)\()");
    std::string text =
        std::regex_replace(translate_asm(program.source), dynamic_shared,
                           "auto *const $3 = ($2 *)emulated::shared_memory(std::max($1 + 0, 16));");
    std::vector<std::string> names = program.names;
    if (names.empty())
        for (std::sregex_iterator each(text.begin(), text.end(), plain_kernel), end; each != end;
             ++each)
            names.push_back((*each)[1]);
    text += "\n#line 1 \"__nv_name_map\"\n";
    for (const std::string &name : names)
        text +=
            "extern \"C\" __attribute__((visibility(\"default\"))) const emulated::Symbol symbol_" +
            symbol_for(name) + " = emulated::describe(" + (name[0] == '&' ? "" : "&") + name +
            ");\n";
    return text;
}

std::string own_folder() {
    Dl_info self;
    dladdr(reinterpret_cast<void *>(&nvrtcVersion), &self);
    return std::filesystem::absolute(self.dli_fname).parent_path();
}

nvrtcResult give(const std::string &text, char *out) {
    text.copy(out, text.size());
    return NVRTC_SUCCESS;
}

template <typename T, typename U> nvrtcResult give(T *out, U value) {
    *out = value;
    return NVRTC_SUCCESS;
}

} // namespace

nvrtcResult nvrtcVersion(int *major, int *minor) { return give(major, 13), give(minor, 0); }
const char *nvrtcGetErrorString(nvrtcResult) { return "the emulator refused"; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    return give(count, int(std::size(ARCHITECTURES)));
}
nvrtcResult nvrtcGetSupportedArchs(int *archs) {
    std::copy(std::begin(ARCHITECTURES), std::end(ARCHITECTURES), archs);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int,
                               const char *const *, const char *const *) {
    return give(program, new _nvrtcProgram{source, "", "", {}, {}});
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    delete *program;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char *name) {
    program->names.emplace_back(name);
    program->symbols.push_back(symbol_for(name));
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    std::string folder = std::filesystem::temp_directory_path() / "emulated-XXXXXX", defines;
    if (!mkdtemp(folder.data())) return NVRTC_ERROR_INTERNAL_ERROR;
    for (int i = 0; i < count; i++) {
        const char *target = strstr(options[i], "=sm_");
        if (target) defines += " -D__CUDA_ARCH__=" + std::to_string(10 * atoi(target + 4));
        if (strncmp(options[i], "-D", 2) == 0) defines += std::string(" '") + options[i] + "'";
    }
    std::ofstream(folder + "/kernel.cu") << translate(*program);
    // The driver brings the standard libraries, so the linker need not read them.
    const std::string command = "cd '" + folder + "' && LC_ALL=C g++ $(cat '" + own_folder() +
                                "/flags') -shared -nodefaultlibs -s -w" + defines + " -include '" +
                                own_folder() + "/device.h' -x c++ kernel.cu -x none '" +
                                own_folder() + "/libcuda.so.1' -lgcc -o cubin 2> log";
    const int status = system(command.c_str());
    program->log = std::regex_replace(read_file(folder + "/log"),
                                      std::regex(R"(kernel\.cu:(\d+):\d+)"), "kernel.cu($1)");
    program->cubin = read_file(folder + "/cubin");
    std::filesystem::remove_all(folder);
    return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram program, const char *name, const char **symbol) {
    for (size_t i = 0; i < program->names.size(); i++)
        if (program->names[i] == name) return give(symbol, program->symbols[i].c_str());
    return NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
    return give(bytes, program->log.size());
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *out) { return give(program->log, out); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    return give(bytes, program->cubin.size());
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *out) { return give(program->cubin, out); }
static const char NO_PTX[] = "// The emulator makes no PTX.\n";
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t *bytes) { return give(bytes, sizeof NO_PTX); }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char *ptx) {
    memcpy(ptx, NO_PTX, sizeof NO_PTX);
    return NVRTC_SUCCESS;
}
