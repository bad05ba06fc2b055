#include "support/serial_port.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "support/error.h"
#include "support/text.h"

namespace onnxcc {
namespace {

speed_t SpeedOf(int64_t baud) {
  const std::map<int64_t, speed_t> speeds = {{9600, B9600},       {19200, B19200},    {38400, B38400},
                                             {57600, B57600},     {115200, B115200},  {230400, B230400},
                                             {460800, B460800},   {500000, B500000},  {921600, B921600},
                                             {1000000, B1000000}, {2000000, B2000000}};
  if (speeds.contains(baud)) return speeds.at(baud);
  Fail(Fault::kUsage, "--baud must be one of ",
       Join(speeds, ", ", [](const auto& speed) { return Cat(speed.first); }));
}

}  // namespace

SerialPort::SerialPort(std::filesystem::path device, int64_t baud) : device_(std::move(device)) {
  const speed_t speed = SpeedOf(baud);
  file_ = open(device_.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (file_ < 0) Fail(Fault::kTool, "cannot open ", device_.string(), ": ", std::strerror(errno));
  termios settings{};
  const bool is_port = tcgetattr(file_, &settings) == 0;
  cfmakeraw(&settings);
  settings.c_cflag = (settings.c_cflag | CLOCAL | CREAD) & ~(CSTOPB | CRTSCTS);
  settings.c_iflag &= ~IXOFF;
  if (is_port && cfsetspeed(&settings, speed) == 0 && tcsetattr(file_, TCSAFLUSH, &settings) == 0) return;
  close(file_);
  Fail(Fault::kTool, device_.string(), " is not a serial port");
}

// Unsent bytes are discarded, since closing would otherwise wait for a board that may never take them.
SerialPort::~SerialPort() {
  tcflush(file_, TCOFLUSH);
  close(file_);
}

bool SerialPort::IsReady(short events, double seconds) const {
  constexpr double kMostMilliseconds = 2e9;
  pollfd waiting{file_, events, 0};
  return poll(&waiting, 1, static_cast<int>(std::min(1e3 * seconds, kMostMilliseconds))) > 0;
}

void SerialPort::Write(std::string_view bytes, double seconds) const {
  while (!bytes.empty()) {
    const ssize_t written = IsReady(POLLOUT, seconds) ? write(file_, bytes.data(), bytes.size()) : 0;
    if (written <= 0) Fail(Fault::kTool, device_.string(), " takes no bytes; was the board unplugged?");
    bytes.remove_prefix(written);
  }
}

std::optional<uint8_t> SerialPort::Read(double seconds) const {
  if (!IsReady(POLLIN, seconds)) return std::nullopt;
  uint8_t byte = 0;
  if (read(file_, &byte, 1) != 1)
    Fail(Fault::kTool, device_.string(), " has closed; was the board unplugged?");
  return byte;
}

}  // namespace onnxcc
