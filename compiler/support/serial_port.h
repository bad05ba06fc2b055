// A serial port, as raw bytes with 8 bits, no parity and no flow control. Failures are Fault::kTool.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace onnxcc {

class SerialPort {
 public:
  SerialPort(std::filesystem::path device, int64_t baud);
  SerialPort(const SerialPort&) = delete;
  SerialPort& operator=(const SerialPort&) = delete;
  ~SerialPort();

  // Fails if the port takes no byte for `seconds`.
  void Write(std::string_view bytes, double seconds) const;
  // Returns the next byte, or nothing if none comes within `seconds`.
  std::optional<uint8_t> Read(double seconds) const;

 private:
  bool IsReady(short events, double seconds) const;

  std::filesystem::path device_;
  int file_;
};

}  // namespace onnxcc
