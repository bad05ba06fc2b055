// The user's own board, which already runs the test program. runtime/board/onnxcc_serial.c describes what the
// two say.
#include <chrono>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/serial_port.h"
#include "support/text.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

std::string WithFletcherSum(std::string bytes) {
  int sum = 0;
  int sum_of_sums = 0;
  for (const char byte : bytes) {
    sum = (sum + static_cast<uint8_t>(byte)) % 255;
    sum_of_sums = (sum_of_sums + sum) % 255;
  }
  return std::move(bytes) + static_cast<char>(sum) + static_cast<char>(sum_of_sums);
}

class SerialToolchain final : public Toolchain {
 public:
  SerialToolchain(const PortOptions& options, std::string firmware_id, std::filesystem::path folder)
      : options_(options),
        firmware_id_(std::move(firmware_id)),
        folder_(std::move(folder)),
        port_(options.device, options.baud) {
    Greet();
  }

  std::string Description() const override { return "the board at " + options_.device.string(); }
  CostUnit Unit() const override { return CostUnit::kCountedCycles; }
  bool HasClock() const override { return has_clock_; }
  void Build(const std::string& /*stem*/, int64_t /*ram_bytes*/) override {}

  void Run(const std::string& /*stem*/) override {
    const std::string request = ReadFile(folder_ / "request");
    std::string reply;
    size_t sent = 0;
    port_.Write("!", options_.timeout);
    for (char letter = Receive(1)[0]; letter != 'E'; letter = Receive(1)[0]) {
      if (letter == 'X') Garbled("the board received garbled bytes");
      if (letter != 'R' && letter != 'W') Garbled("the board sent garbled bytes, or was reset");
      const Piece piece = ReceivePiece(letter);
      if (letter == 'W') {
        reply += piece.data;
        continue;
      }
      if (sent + piece.count > request.size()) Garbled("the board asks for more data than there is");
      port_.Write("D" + WithFletcherSum(request.substr(sent, piece.count)), options_.timeout);
      sent += piece.count;
    }
    WriteFile(folder_ / "reply", reply);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kPauseSeconds = 0.25;
  static constexpr double kMostGreetingSeconds = 10;

  // What follows an 'R', which asks for `count` bytes, or a 'W', which brings them.
  struct Piece {
    size_t count;
    std::string data;
  };

  Piece ReceivePiece(char letter) const {
    const std::string count = Receive(1);
    Piece piece{static_cast<uint8_t>(count[0])};
    if (letter == 'W') piece.data = Receive(piece.count);
    const std::string summed = count + piece.data;
    if (summed + Receive(2) != WithFletcherSum(summed) || piece.count == 0)
      Garbled("the board sent garbled bytes");
    return piece;
  }

  [[noreturn]] void Garbled(std::string_view what) const {
    Fail(Fault::kTool, options_.device.string(), ": ", what,
         "\n  check that --baud is the firmware's, and that nothing else uses the port, such as a log or a "
         "monitor");
  }

  // A board may still be starting, or be waiting for the data of a run that was given up. So it is asked many
  // times, and then left to finish its answers.
  void Greet() {
    constexpr std::string_view kGreeting = "onnxcc";
    const std::chrono::duration<double> patience(std::min(options_.timeout, kMostGreetingSeconds));
    const auto end = Clock::now() + patience;
    std::string heard;
    size_t found = std::string::npos;
    while (found == std::string::npos || heard.size() <= found + kGreeting.size() + firmware_id_.size()) {
      if (Clock::now() > end && heard.empty()) {
        Fail(Fault::kTool, options_.device.string(),
             ": the board is silent\n  check that its firmware calls onnxcc_serve(), "
             "on this port, and that --baud is right");
      }
      if (Clock::now() > end)
        Garbled("the board sends bytes, but does not answer as the firmware of onnxcc harness would");
      port_.Write("????????", options_.timeout);
      for (std::optional<uint8_t> byte; Clock::now() <= end && (byte = port_.Read(kPauseSeconds));)
        heard += static_cast<char>(*byte);
      found = Clock::now() > end ? std::string::npos : heard.rfind(kGreeting);
    }
    has_clock_ = heard[found + kGreeting.size()] == '1';
    if (heard.substr(found + kGreeting.size() + 1, firmware_id_.size()) == firmware_id_) return;
    Fail(Fault::kTool, options_.device.string(),
         ": the board holds another compilation\n  build its firmware from what "
         "onnxcc harness writes for this model, with these options and this data");
  }

  std::string Receive(size_t count) const {
    std::string bytes;
    while (bytes.size() < count) {
      const std::optional<uint8_t> byte = port_.Read(options_.timeout);
      if (!byte) {
        Fail(Fault::kTool, options_.device.string(), ": the board has been silent for ", options_.timeout,
             " seconds\n  it may have crashed; if a run takes it longer, raise --timeout");
      }
      bytes += static_cast<char>(*byte);
    }
    return bytes;
  }

  PortOptions options_;
  std::string firmware_id_;
  std::filesystem::path folder_;
  SerialPort port_;
  bool has_clock_ = false;
};

}  // namespace

std::unique_ptr<Toolchain> MakeSerialToolchain(const PortOptions& options, std::string firmware_id,
                                               const std::filesystem::path& folder) {
  return std::make_unique<SerialToolchain>(options, std::move(firmware_id), folder);
}

}  // namespace onnxcc
