#include "libtorch.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace tilewise::python::libtorch {
namespace {

/// 0 for success.
using Status = std::int32_t;

/// c10::OperatorName.
struct OperatorName {
  std::string name;
  std::string overload;
};

/// std::optional<c10::OperatorHandle>.
struct FoundOperator {
  const void* entry;
  const void* position;
  bool is_found;
};

/// Room for a c10::KernelFunction, whose other members may be zeros.
struct WholeKernel {
  Kernel kernel;
  std::array<void*, 8> rest{};
};

/// Room for a torch::CppFunction.
using Function = std::array<void*, 64>;

/// std::optional<c10::impl::CppSignature>, empty.
struct NoSignature {
  void* type = nullptr;
  bool is_given = false;
};

struct Api {
  Api() {
    // The symbols of the libraries that this one needs are found through it.
    const std::optional<SharedLibrary> loaded = SharedLibrary::already_loaded("libtorch.so");
    if (!loaded) fail("PyTorch's libtorch.so is not loaded");
    bind_stable(*loaded);
    bind_dispatcher(*loaded);
  }

  void bind_stable(const SharedLibrary& library) {
    const auto constant = [&](const char* name) {
      std::int32_t (*get)() = nullptr;
      library.bind(get, name);
      return get();
    };
    bfloat16 = constant("aoti_torch_dtype_bfloat16");
    float16 = constant("aoti_torch_dtype_float16");
    cpu = constant("aoti_torch_device_type_cpu");
    cuda = constant("aoti_torch_device_type_cuda");
    library.bind(get_dtype, "aoti_torch_get_dtype");
    library.bind(get_device_type, "aoti_torch_get_device_type");
    library.bind(get_device_index, "aoti_torch_get_device_index");
    library.bind(get_rank, "aoti_torch_get_dim");
    library.bind(get_sizes, "aoti_torch_get_sizes");
    library.bind(get_strides, "aoti_torch_get_strides");
    library.bind(get_data, "aoti_torch_get_data_ptr");
    library.bind(empty_strided, "aoti_torch_empty_strided");
    library.bind(assign, "aoti_torch_assign_tensors");
    library.bind(delete_tensor, "aoti_torch_delete_tensor_object");
    library.bind(new_library, "aoti_torch_library_init_impl");
    library.bind(delete_library, "aoti_torch_delete_library_object");
    get_stream =
        reinterpret_cast<decltype(get_stream)>(library.find("aoti_torch_get_current_cuda_stream"));
    Status (*new_undefined)(Tensor**) = nullptr;
    library.bind(new_undefined, "aoti_torch_new_uninitialized_tensor");
    new_undefined(&undefined);
  }

  void bind_dispatcher(const SharedLibrary& library) {
    library.bind(dispatcher, "_ZN3c1010Dispatcher13realSingletonEv");
    library.bind(find_operator, "_ZN3c1010Dispatcher6findOpERKNS_12OperatorNameE");
    library.bind(kernel_for,
                 "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE");
    library.bind(
        parse_key,
        "_ZN3c1016parseDispatchKeyERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
    library.bind(
        make_function,
        "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignature"
        "EESt10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE");
    library.bind(destroy_function, "_ZN5torch11CppFunctionD1Ev");
    library.bind(add_function,
                 "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE");
    library.bind(log_level, "FLAGS_caffe2_log_level");
    has_names = reinterpret_cast<decltype(has_names)>(
        library.find("_ZN2at4impl9has_namesEPKN3c1010TensorImplE"));
  }

  std::int32_t device_type() const { return emulate == nullptr ? cuda : cpu; }

  std::int32_t bfloat16 = 0;
  std::int32_t float16 = 0;
  std::int32_t cpu = 0;
  std::int32_t cuda = 0;
  Tensor* undefined = nullptr;
  Status (*get_dtype)(const Tensor*, std::int32_t*) = nullptr;
  Status (*get_device_type)(const Tensor*, std::int32_t*) = nullptr;
  Status (*get_device_index)(const Tensor*, std::int32_t*) = nullptr;
  Status (*get_rank)(const Tensor*, std::int64_t*) = nullptr;
  Status (*get_sizes)(const Tensor*, const std::int64_t**) = nullptr;
  Status (*get_strides)(const Tensor*, const std::int64_t**) = nullptr;
  Status (*get_data)(const Tensor*, void**) = nullptr;
  Status (*empty_strided)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                          std::int32_t dtype, std::int32_t device_type, std::int32_t device,
                          Tensor**) = nullptr;
  Status (*assign)(const Tensor* from, Tensor* to) = nullptr;
  Status (*delete_tensor)(Tensor*) = nullptr;
  /// Null in a build for the CPU alone.
  Status (*get_stream)(std::int32_t device, Stream*) = nullptr;
  Status (*new_library)(const char* space, const char* key, const char* file, std::uint32_t line,
                        void**) = nullptr;
  Status (*delete_library)(void*) = nullptr;

  void* (*dispatcher)() = nullptr;
  FoundOperator (*find_operator)(void* dispatcher, const OperatorName&) = nullptr;
  const Kernel& (*kernel_for)(const void* entry, std::uint16_t key) = nullptr;
  std::uint16_t (*parse_key)(const std::string&) = nullptr;
  void (*make_function)(Function*, WholeKernel*, NoSignature, void** schema) = nullptr;
  void (*destroy_function)(Function*) = nullptr;
  void (*add_function)(void* library, const char* name, Function*, int only_verifies) = nullptr;
  int* log_level = nullptr;
  /// Null in versions without named tensors.
  bool (*has_names)(const void* implementation) = nullptr;
};

const Api& api() {
  static const Api bound;
  return bound;
}

template <typename T>
T get(Status (*getter)(const Tensor*, T*), const Tensor& tensor) {
  T value{};
  getter(&tensor, &value);
  return value;
}

}  // namespace

std::optional<double> Scalar::value() const {
  if (kind == Kind::real) return number.real;
  if (kind == Kind::integer) return static_cast<double>(number.integer);
  return std::nullopt;
}

Scalar Boxed::scalar() const {
  if (kind == Kind::real) return {Scalar::Kind::real, payload};
  return {kind == Kind::integer ? Scalar::Kind::integer : Scalar::Kind::other, payload};
}

Overrides::Overrides(const char* backend) : key_(api().parse_key(backend)) {
  if (api().new_library("aten", backend, "tilewise.install", 0, &library_) != 0) {
    fail("PyTorch takes no kernels for {}", backend);
  }
}

Overrides::~Overrides() { api().delete_library(library_); }

Kernel Overrides::current(const std::string& name, const std::string& overload) const {
  const FoundOperator found = api().find_operator(api().dispatcher(), {"aten::" + name, overload});
  if (!found.is_found) fail("PyTorch has no operator aten::{}", name);
  return api().kernel_for(found.entry, key_);
}

void Overrides::add(const std::string& name, const std::string& overload, const Kernel& kernel) {
  WholeKernel whole{kernel};
  void* no_schema = nullptr;
  Function function{};
  api().make_function(&function, &whole, {}, &no_schema);
  // PyTorch would warn that a kernel is overridden, which is just what was asked for.
  constexpr int only_errors = 2;
  const int log_level = std::exchange(*api().log_level, only_errors);
  api().add_function(library_, (overload.empty() ? name : name + "." + overload).c_str(), &function,
                     0);
  *api().log_level = log_level;
  api().destroy_function(&function);
}

std::optional<Strided> read(const Tensor& tensor) {
  const Api& torch = api();
  const std::int32_t dtype = get(torch.get_dtype, tensor);
  if (dtype != torch.bfloat16 && dtype != torch.float16) return std::nullopt;
  const std::int64_t rank = get(torch.get_rank, tensor);
  if (rank > Strided::most_axes || get(torch.get_device_type, tensor) != torch.device_type() ||
      (torch.has_names != nullptr && torch.has_names(tensor.implementation))) {
    return std::nullopt;
  }
  Strided strided{.data = get(torch.get_data, tensor),
                  .dtype = dtype == torch.bfloat16 ? DType::bf16 : DType::f16,
                  .gpu = get(torch.get_device_index, tensor),
                  .rank = static_cast<int>(rank)};
  if (strided.data == nullptr) return std::nullopt;
  const std::int64_t* sizes = get(torch.get_sizes, tensor);
  const std::int64_t* strides = get(torch.get_strides, tensor);
  for (int i = 0; i < rank; ++i) {
    if (sizes[i] == 0) return std::nullopt;
    strided.axes[i] = {sizes[i], strides[i]};
  }
  return strided;
}

Stream current_stream(int gpu) {
  Stream stream = nullptr;
  if (emulate == nullptr && api().get_stream(gpu, &stream) != 0) {
    fail("PyTorch gives no stream for GPU {}", gpu);
  }
  return stream;
}

OwnedTensor::~OwnedTensor() {
  if (tensor_ != nullptr) api().delete_tensor(tensor_);
}

void* OwnedTensor::allocate(std::span<const std::int64_t> shape, DType dtype, int gpu) {
  const Api& torch = api();
  std::array<std::int64_t, Strided::most_axes> strides{};
  std::int64_t stride = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = std::exchange(stride, stride * shape[i]);
  }
  const Status status = torch.empty_strided(std::ssize(shape), shape.data(), strides.data(),
                                            dtype == DType::bf16 ? torch.bfloat16 : torch.float16,
                                            torch.device_type(), gpu, &tensor_);
  return status == 0 ? get(torch.get_data, *tensor_) : nullptr;
}

Tensor OwnedTensor::release() {
  return {std::exchange(tensor_->implementation, api().undefined->implementation)};
}

void replace_arguments(Stack& stack, std::span<const bool> are_tensors, const Tensor& result) {
  Boxed* const first = stack.end - are_tensors.size();
  api().assign(&result, &first->tensor());
  for (std::size_t i = 1; i < are_tensors.size(); ++i) {
    if (are_tensors[i]) api().assign(api().undefined, &first[i].tensor());
  }
  stack.end = first + 1;
}

}  // namespace tilewise::python::libtorch
