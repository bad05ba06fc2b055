#include "api/status.h"

#include <filesystem>
#include <new>
#include <stdexcept>

#include "support/error.h"

namespace onnxcc {

ExitStatus CatchFailures(const std::function<int()>& work) {
  const auto failure = [](Fault fault, std::string message) {
    return ExitStatus{static_cast<int>(fault), std::move(message)};
  };
  const char* const too_large =
      "out of memory: the model, or a tensor that it computes, is too large for this machine";
  try {
    return {work()};
  } catch (const Error& error) {
    return failure(error.fault(), error.what());
  } catch (const std::bad_alloc&) {
    return failure(Fault::kUnsupported, too_large);
  } catch (const std::length_error&) {
    return failure(Fault::kUnsupported, too_large);
  } catch (const std::filesystem::filesystem_error& error) {
    return failure(Fault::kInvalid, Cat(error.path1().string(), ": ", error.code().message()));
  } catch (const std::exception& error) {
    return failure(Fault::kInternal, Cat("internal error, please report it: ", error.what()));
  }
}

}  // namespace onnxcc
