// The hooks on PyTorch's operators. Each takes the place of PyTorch's kernel for CUDA tensors, asks
// libtune for the call's route, and calls the kernel that it replaced unless a winner serves. The
// CUDA key lies below autograd and autocast, so those need no code here.
//
// PyTorch's C++ interface changes with each release, so the Python package compiles this file on
// first use. It includes few headers, to keep that short.
#include "route.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_strided.h>
#include <torch/library.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <deque>
#include <mutex>

namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

// aoti_torch_get_current_cuda_stream. Taking it as a pointer spares the build CUDA's headers.
using StreamGetter = int32_t (*)(int32_t device, void **stream);

constexpr size_t MOST_STAMPED = 64;

std::atomic<tune_router *> current_router;
std::atomic<unsigned> own_flags;
StreamGetter get_stream;
std::unique_ptr<torch::Library> *const registrations = new std::unique_ptr<torch::Library>;

// The package's _switches.py reads the same ones.
unsigned read_switches() {
    using at::Float32Op;
    at::Context &context = at::globalContext();
    const auto allows_tf32 = [&](Float32Op op) {
        return context.float32Precision(at::Float32Backend::CUDA, op) == at::Float32Precision::TF32;
    };
    const auto reduced = at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK;
    const auto flag = [](bool is_set, unsigned bit) { return is_set ? bit : 0; };
    return flag(allows_tf32(Float32Op::MATMUL), TUNE_FLAG_TF32_PRODUCTS) |
           flag(allows_tf32(Float32Op::CONV), TUNE_FLAG_TF32_CONVOLUTIONS) |
           flag(context.deterministicAlgorithms(), TUNE_FLAG_DETERMINISTIC) |
           flag(!context.userEnabledCuDNN(), TUNE_FLAG_CUDNN_OFF) |
           flag(context.benchmarkCuDNN(), TUNE_FLAG_CUDNN_BENCHMARK) |
           flag(context.deterministicCuDNN(), TUNE_FLAG_CUDNN_DETERMINISTIC) |
           flag(context.blasPreferredBackend() == at::BlasBackend::Cublaslt, TUNE_FLAG_CUBLASLT) |
           flag(context.allowFP16AccumulationCuBLAS(), TUNE_FLAG_F16_ACCUMULATION) |
           flag(context.allowFP16ReductionCuBLAS() != reduced, TUNE_FLAG_FULL_F16_REDUCTION) |
           flag(context.allowBF16ReductionCuBLAS() != reduced, TUNE_FLAG_FULL_BF16_REDUCTION);
}

constexpr std::pair<at::ScalarType, tune_dtype> TYPES[] = {
    {at::kFloat, TUNE_F32},          {at::kHalf, TUNE_F16},         {at::kBFloat16, TUNE_BF16},
    {at::kDouble, TUNE_F64},         {at::kComplexFloat, TUNE_C64}, {at::kComplexDouble, TUNE_C128},
    {at::kFloat8_e4m3fn, TUNE_E4M3}, {at::kChar, TUNE_I8},          {at::kInt, TUNE_I32}};

tune_dtype dtype_of(const at::Tensor &tensor) {
    for (const auto &[theirs, ours] : TYPES)
        if (theirs == tensor.scalar_type()) return ours;
    return TUNE_AUTO;
}

at::ScalarType scalar_type_of(tune_dtype dtype) {
    for (const auto &[theirs, ours] : TYPES)
        if (ours == dtype) return theirs;
    return at::ScalarType::Undefined;
}

const c10::IValue &unwrapped(const c10::IValue &value) {
    return value.isTensorList() && value.toListRef().size() == 1 ? value.toListRef()[0] : value;
}

// Whether these keys ask for nothing but the device's own kernel. Any other key is a subclass, a
// mode, a transform, or a flag such as a lazy negation.
bool are_plain(DispatchKeySet keys, DispatchKey device_key) {
    const DispatchKeySet harmless = c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                    c10::autocast_dispatch_keyset |
                                    DispatchKeySet(DispatchKey::BackendSelect);
    return (keys - harmless) == DispatchKeySet(device_key);
}

// The words can say that a tensor is lazily conjugated.
bool is_plain(const at::Tensor &tensor, DispatchKey device_key) {
    return are_plain(tensor.key_set().remove(DispatchKey::Conjugate), device_key);
}

bool needs_gradient(const at::Tensor &tensor) {
    return tensor.requires_grad() && c10::GradMode::is_enabled();
}

// As route.h asks. A weak reference keeps a dead tensor's address from going to another.
uint64_t stamp_of(const at::Tensor &tensor) {
    using Weak = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
    static std::mutex mutex;
    static auto *const known = new std::deque<std::pair<Weak, uint64_t>>;
    static uint64_t numbers;
    const uint64_t version = tensor.is_inference() ? 0 : uint32_t(tensor._version());
    const std::scoped_lock lock(mutex);
    for (const auto &[weak, number] : *known)
        if (weak._unsafe_get_target() == tensor.unsafeGetTensorImpl())
            return number << 32 | version;
    if (known->size() == MOST_STAMPED) known->pop_back();
    known->emplace_front(Weak(tensor.getIntrusivePtr()), ++numbers);
    return numbers << 32 | version;
}

// A call's arguments, as route.h describes them.
struct Words {
    int64_t words[TUNE_MOST_WORDS];
    uint64_t values[TUNE_MOST_OPERANDS];
    size_t count = TUNE_HEAD_WORDS;

    void add(int64_t word) { words[count++] = word; }

    void add_tensor(size_t number, const at::Tensor &tensor) {
        const uint64_t address = values[number] =
            reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
        const uint64_t low_bits = address | 16;
        add(tensor.is_conj() ? TUNE_OPERAND_CONJUGATE : TUNE_OPERAND_TENSOR);
        add(dtype_of(tensor));
        add(int64_t(low_bits & -low_bits));
        add(tensor.dim());
        for (const int64_t size : tensor.sizes()) add(size);
        for (const int64_t stride : tensor.strides()) add(stride);
    }

    void add_other(size_t number, const c10::IValue &value) {
        if (value.isInt() || value.isBool()) {
            add(TUNE_OPERAND_INTEGER);
            add(value.isInt() ? value.toInt() : value.toBool());
        } else if (value.isDouble()) {
            const double real = value.toDouble();
            std::memcpy(&values[number], &real, sizeof real);
            add(TUNE_OPERAND_REAL);
            add(tune_real_class(real));
        } else if ((value.isIntList() || value.isBoolList()) &&
                   value.toListRef().size() <= TUNE_MOST_RANK) {
            add(TUNE_OPERAND_LIST);
            add(int64_t(value.toListRef().size()));
            for (const c10::IValue &each : value.toListRef())
                add(each.isInt() ? each.toInt() : each.toBool());
        } else {
            const bool is_none =
                value.isNone() || (value.isTensor() && !value.toTensor().defined());
            add(is_none ? TUNE_OPERAND_NONE : TUNE_OPERAND_OTHER);
        }
    }
};

void tell(const char *notice) {
    if (notice) std::fprintf(stderr, "tune: %s\n", notice);
}

// Both are undefined if PyTorch's kernel must run.
struct Results {
    at::Tensor first, second;
};

class Hook : public c10::OperatorKernel {
  public:
    Hook(size_t number, const c10::OperatorHandle &op, DispatchKey key, DispatchKey device_key)
        : original(op.getComputedKernelForDispatchKey(key)), number(number),
          argument_count(op.schema().arguments().size()), device_key(device_key),
          is_above_autograd(key != device_key),
          has_mask(op.schema().arguments().back().name() == "output_mask"),
          with_gradient(c10::Dispatcher::singleton().findSchema(
              {"libtune" + op.schema().name().substr(4) + "_with_gradient", ""})) {}

    void operator()(const c10::OperatorHandle &op, DispatchKeySet keys, torch::jit::Stack *stack) {
        if (has_mask) return serve_in_parts(op, keys, stack);
        const c10::IValue *arguments = &*(stack->end() - ptrdiff_t(argument_count));
        at::Tensor result;
        if (!is_above_autograd || are_plain(keys, device_key)) {
            if (!is_above_autograd || !needs_gradient(arguments[0].toTensor())) {
                result = serve(arguments).first;
            } else if (serves_gradient(arguments)) {
                return with_gradient.value().callBoxed(stack);
            }
        }
        if (!result.defined()) return original.callBoxed(op, keys, stack);
        torch::jit::drop(*stack, argument_count);
        stack->emplace_back(std::move(result));
    }

  private:
    const c10::SafeKernelFunction original;
    const size_t number, argument_count;
    const DispatchKey device_key;
    const bool is_above_autograd, has_mask;
    // Of a composite operator, from the package's _hooks_gradients.py.
    const std::optional<c10::OperatorHandle> with_gradient;

    // PyTorch's kernel is then asked for whatever no winner has made.
    void serve_in_parts(const c10::OperatorHandle &op, DispatchKeySet keys,
                        torch::jit::Stack *stack) const {
        const auto wanted = stack->back().to<std::array<bool, 3>>();
        const auto ask = [&](std::array<bool, 3> mask) {
            stack->back() = mask;
            return mask[0] || mask[1] || mask[2];
        };
        const c10::IValue *arguments = &*(stack->end() - ptrdiff_t(argument_count));
        const Results first = ask({wanted[0], false, false}) ? serve(arguments) : Results(),
                      rest = ask({false, wanted[1], wanted[2]}) ? serve(arguments) : Results();
        const at::Tensor *made[] = {&first.first, wanted[1] ? &rest.first : &rest.second,
                                    wanted[1] ? &rest.second : &rest.first};
        std::array<bool, 3> left{};
        for (size_t i = 0; i < 3; i++) left[i] = wanted[i] && !made[i]->defined();
        if (ask(left) || left == wanted) {
            original.callBoxed(op, keys, stack);
        } else {
            torch::jit::drop(*stack, argument_count);
            stack->resize(stack->size() + 3, at::Tensor());
        }
        for (size_t i = 0; i < 3; i++)
            if (made[i]->defined()) torch::jit::peek(*stack, i, 3) = *made[i];
    }

    // Only the first argument may need a gradient.
    bool is_servable(size_t place, const c10::IValue &value, c10::Device device) const {
        if (!value.isTensor()) return false;
        const at::Tensor &tensor = value.toTensor();
        return is_plain(tensor, device_key) && tensor.device() == device &&
               tensor.dim() <= TUNE_MOST_RANK &&
               !(is_above_autograd &&
                 ((place > 0 && needs_gradient(tensor)) || tensor._fw_grad(0).defined()));
    }

    // Each operator's first argument is a tensor.
    bool describe(const c10::IValue *arguments, Words &call) const {
        const at::Tensor &first = arguments[0].toTensor();
        if (!first.defined() || !is_plain(first, device_key)) return false;
        call.words[0] = int64_t(number);
        call.words[1] = std::max<int64_t>(first.device().index(), 0);
        call.words[2] = read_switches() | own_flags;
        for (size_t i = 0; i < argument_count; i++) {
            const c10::IValue &value = unwrapped(arguments[i]);
            if (is_servable(i, value, first.device())) {
                call.add_tensor(i, value.toTensor());
            } else {
                call.add_other(i, value);
            }
        }
        return true;
    }

    // If none does, PyTorch's operator runs whole, so this also records the forward call.
    bool serves_gradient(const c10::IValue *arguments) const {
        Words call;
        if (!describe(arguments, call)) return false;
        call.words[2] ^= TUNE_FLAG_BACKWARD;
        if (tune_route_serves(current_router, call.words, call.count)) return true;
        call.words[2] ^= TUNE_FLAG_BACKWARD;
        tune_route_serves(current_router, call.words, call.count);
        return false;
    }

    Results serve(const c10::IValue *arguments) const {
        Words call;
        if (!describe(arguments, call)) return {};
        tune_router *router = current_router;
        tune_route route;
        tune_route_find(router, call.words, call.count, call.values, &route);
        tell(route.notice);
        return route.outcome == TUNE_OUTCOME_TUNED ? follow(router, route, call, arguments)
                                                   : Results();
    }

    // The copies and the workspace go back to PyTorch's allocator at once. It hands them out again
    // only to later work on the same stream.
    Results follow(tune_router *router, tune_route &route, Words &call,
                   const c10::IValue *arguments) const {
        const at::TensorOptions options = arguments[0].toTensor().options();
        c10::SmallVector<at::Tensor, 3> copies;
        for (size_t i = 0; i < argument_count; i++) {
            if (!(route.copies >> i & 1)) continue;
            copies.push_back(arguments[i].toTensor().clone(at::MemoryFormat::Contiguous));
            call.values[i] = reinterpret_cast<uintptr_t>(copies.back().const_data_ptr());
        }
        at::Tensor result, second, workspace;
        if (route.out >= 0) {
            result = arguments[route.out].toTensor();
            call.values[route.out] = reinterpret_cast<uintptr_t>(result.mutable_data_ptr());
        } else {
            const size_t rank = size_t(route.rank);
            result = at::empty_strided({route.shape, rank}, {route.strides, rank},
                                       options.dtype(scalar_type_of(route.dtype)));
        }
        if (route.second_length) {
            second = at::empty_strided({route.second_length}, {1}, options);
            call.values[TUNE_SECOND_RESULT] =
                reinterpret_cast<uintptr_t>(second.mutable_data_ptr());
        }
        if (route.stamped >= 0) route.stamp = stamp_of(arguments[route.stamped].toTensor());
        if (route.addend >= 0) result.copy_(arguments[route.addend].toTensor());
        if (route.workspace_bytes)
            workspace =
                at::empty_strided({int64_t(route.workspace_bytes)}, {1}, options.dtype(at::kByte));
        void *stream = nullptr;
        if (get_stream && get_stream(int32_t(call.words[1]), &stream) != 0) return {};
        const tune_status status = tune_route_launch(
            router, &route, call.values, result.mutable_data_ptr(),
            workspace.defined() ? workspace.mutable_data_ptr() : nullptr, tune_stream(stream));
        tell(route.notice);
        return status == TUNE_OK ? Results{std::move(result), std::move(second)} : Results();
    }
};

// PyTorch warns of each kernel that is replaced.
struct Silence : c10::WarningHandler {
    void process(const c10::Warning &) override {}
};

// A kernel at the device's key would take a composite operator out of autograd's reach, and lose
// its gradient. So such an operator is hooked at the autograd key too.
void add_hooks(torch::Library &library, size_t number, DispatchKey device_key) {
    const std::string name = tune_route_operator(number);
    const size_t dot = name.find('.');
    const auto found = c10::Dispatcher::singleton().findSchema(
        {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
    if (!found || !found->hasComputedKernelForDispatchKey(device_key)) return; // an older PyTorch
    const c10::OperatorHandle &op = *found;
    std::vector<DispatchKey> keys = {device_key};
    if (op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))
        keys.push_back(c10::getAutogradKeyFromBackend(c10::toBackendComponent(device_key)));
    std::vector<std::unique_ptr<Hook>> hooks;
    hooks.reserve(keys.size());
    for (const DispatchKey key : keys)
        hooks.push_back(std::make_unique<Hook>(number, op, key, device_key));
    for (size_t i = keys.size(); i-- > 0;)
        library.impl(name.c_str(),
                     torch::dispatch(
                         keys[i], torch::CppFunction::makeFromBoxedFunctor(std::move(hooks[i]))));
}

} // namespace

extern "C" TUNE_API void tune_hooks_configure(tune_router *router, unsigned flags) {
    current_router = router;
    own_flags = flags;
}

extern "C" TUNE_API void tune_hooks_remove() { registrations->reset(); }

// `device` is "CUDA". Returns NULL, or why it failed.
extern "C" TUNE_API const char *tune_hooks_install(const char *device, StreamGetter getter) {
    static std::string failure;
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    get_stream = getter;
    try {
        auto library = std::make_unique<torch::Library>(torch::Library::IMPL, "aten", std::nullopt,
                                                        __FILE__, __LINE__);
        for (size_t i = 0; tune_route_operator(i); i++)
            if (std::strncmp(tune_route_operator(i), "aten::", 6) == 0)
                add_hooks(*library, i, c10::parseDispatchKey(device));
        *registrations = std::move(library);
        return nullptr;
    } catch (const std::exception &error) {
        failure = error.what();
        return failure.c_str();
    }
}
