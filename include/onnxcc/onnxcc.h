// The compiler as a library. Link onnxcc::api, from find_package(onnxcc COMPONENTS api).
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace onnxcc::api {

enum class Goal : uint8_t { kSpeed, kSize, kRam };
enum class FloatType : uint8_t { kF32, kF16, kBF16 };
enum class Quantization : uint8_t { kInt8, kInt16, kInt4 };

// The sizes that a dimension may have at run time.
struct Bounds {
  int64_t min = 1;
  int64_t max = 1;
};

// Bounds for what the model leaves open. Each has a default.
struct Capacities {
  std::optional<int64_t> sequence;
  std::optional<int64_t> string;
  std::optional<int64_t> trips;
  std::optional<int64_t> loop;
  std::optional<int64_t> dimension;
};

// An output that is the input of the next call. With a `*` in both names, all pairs that match.
struct State {
  std::string input;
  std::string output;
};

// The form in which the caller passes an input. The model sees (x - mean) / std in its own layout.
struct Input {
  enum class Type : uint8_t { kU8, kI8, kU16, kI16, kF32 };
  enum class Layout : uint8_t { kNchw, kNhwc };

  std::string name;
  std::optional<Type> type;
  std::optional<Layout> layout;
  std::vector<double> mean;  // One for all channels, or one for each.
  std::vector<double> std;
  std::optional<int64_t> rows;  // The image arrives so many rows at a time.
};

// Each call takes `hop` new frames of a window that slides along `axis`.
struct Stream {
  std::string input;
  int64_t axis = 0;
  int64_t hop = 1;
};

// A memory that gets an arena of its own.
struct Pool {
  std::string name;
  int64_t bytes = 0;
  std::optional<double> access_time;  // In any unit. By default, that of the pool before it.
};

// An operator or a node that a C function of yours computes.
struct CustomOperator {
  std::string name;
  std::string function;        // By default, the name as an identifier.
  std::optional<size_t> like;  // The input whose type and shape the outputs have.
  int64_t scratch_bytes = 0;
};

// Matrix products go to a library with the C interface to BLAS.
struct CblasBackend {
  std::string header = "cblas.h";
  int64_t min_macs = 0;
};

// Runs of operators become .onnx files for another compiler.
struct OnnxBackend {
  std::vector<std::vector<std::string>> matches;  // Such as {{"Conv", "Relu"}, {"MaxPool"}}.
  std::string name = "region";
  bool channels_last = false;
  int64_t scratch_bytes = 0;
};

using Backend = std::variant<CblasBackend, OnnxBackend>;

// What is printed goes to standard error.
struct Passes {
  int64_t level = 2;                     // -O
  std::vector<std::string> disabled;     // --disable-pass
  std::vector<std::string> print_after;  // --print-after
  bool time = false;                     // --time-passes
  bool verify = false;                   // --verify-passes
};

// Each field means what the option of `onnxcc compile` beside it does.
struct Options {
  std::string name = "model";  // The source includes NAME.h, and its symbols start with NAME.
  std::string target = "host";
  // Options as the command takes them, a word each: {"--dim", "batch=4"}. They apply on top of the fields.
  std::vector<std::string> flags;

  std::map<std::string, std::variant<int64_t, Bounds>> dims;  // --dim
  std::map<std::string, std::vector<int64_t>> shapes;         // --shape
  std::map<std::string, std::string> constants;               // --const: a file's name, or numbers
  std::vector<std::string> outputs;                           // --outputs
  std::string gradient_of;                                    // --grad
  std::vector<std::string> gradient_by;                       // --wrt
  std::vector<State> states;                                  // --state
  std::map<std::string, int64_t> last;                        // --last: the axis of each output
  std::vector<std::string> replaceable;                       // --replaceable
  Capacities capacities;                                      // --capacity

  Goal optimize = Goal::kSpeed;                       // --optimize
  std::optional<int64_t> max_ram;                     // --max-ram
  std::optional<int64_t> max_flash;                   // --max-flash
  std::vector<Pool> pools;                            // --pool
  int64_t threads = 1;                                // --threads
  std::optional<std::filesystem::path> tuning;        // --tuning
  bool io_in_arena = false;                           // --io arena
  bool weights_in_file = false;                       // --weights file
  FloatType weight_type = FloatType::kF32;            // --weight-type
  FloatType activation_type = FloatType::kF32;        // --activation-type
  std::vector<std::string> keep_f32;                  // --keep-f32
  std::vector<std::filesystem::path> self_test_data;  // --selftest

  std::vector<CustomOperator> custom_operators;  // --custom-op
  std::vector<Backend> backends;                 // --backend
  Passes passes;

  std::optional<Quantization> quantize;            // --quantize
  std::vector<std::filesystem::path> calibration;  // --calibration
  bool require_integer = false;                    // --require-integer
  std::vector<Input> inputs;                       // --input
  std::vector<Stream> streams;                     // --stream
};

// The values are the exit statuses of the command.
enum class Status {  // NOLINT(performance-enum-size)
  kOk = 0,
  kUsage = 2,
  kInvalid = 3,
  kUnsupported = 4,
  kOverBudget = 5,
  kTool = 6,
  kInternal = 70,
};

// The figures of the command's summary.
struct Summary {
  std::string target;  // What "host" resolved to.
  int64_t macs = 0;
  int64_t arena_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t state_bytes = 0;
  int64_t estimated_code_bytes = 0;
  std::optional<int64_t> estimated_cycles;  // The cost model's figure, for a microcontroller only.
};

struct Result {
  Status status = Status::kOk;
  std::string error;  // Every blocker, with advice.
  std::vector<std::string> notes;
  std::string source;                        // NAME.c
  std::string header;                        // NAME.h
  std::string c_flags;                       // What the C compiler needs for full speed, beside -O2.
  std::string weights;                       // NAME.weights, with `weights_in_file`.
  std::map<std::string, std::string> files;  // The regions of an OnnxBackend, by their file names.
  Summary summary;

  bool ok() const { return status == Status::kOk; }
};

// Writes no file and throws no exception.
Result Compile(const std::filesystem::path& model, const Options& options = {});

}  // namespace onnxcc::api
