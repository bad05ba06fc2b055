// A C compiler whose programs run on this machine, directly or under the emulator that the user names.
// Programs in WebAssembly run under Node.
#include <utility>

#include "support/files.h"
#include "support/text.h"
#include "tools/c_compiler.h"
#include "tools/toolchain.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

class HostToolchain final : public Toolchain {
 public:
  HostToolchain(const Target& target, const ToolOptions& options, fs::path folder)
      : folder_(std::move(folder)),
        cc_(SplitCommand(options.cc)),
        runner_(SplitCommand(options.run)),
        runner_name_(Join(runner_, " ")) {
    if (cc_.empty() && !target.wasi_compiler.empty()) {
      RequireProgram("clang", "clang lld wasi-libc libclang-rt-dev-wasm32");
      cc_ = SplitCommand(target.wasi_compiler);
    } else if (cc_.empty()) {
      RequireProgram("cc", "gcc");
      cc_ = {"cc"};
    }
    cc_ = Optimizing(cc_);
    if (runner_.empty() && !target.wasi_compiler.empty() && Offers(cc_, "defined(__wasi__)")) UseNode();
    // Otherwise some sanitizers only print what they find, and nobody would see it.
    if (HasFlag(cc_, "-fsanitize=") && !HasFlag(cc_, "-fno-sanitize-recover"))
      cc_.emplace_back("-fno-sanitize-recover=all");
    const Command tuned = WithTargetFlags(cc_, target);
    if (auto note = FallbackNote(tuned, target)) {
      notes_.push_back(*std::move(note));
    } else if (tuned != cc_ && runner_.empty() && ProcessorLacks(target.feature_test)) {
      notes_.push_back(Cat("this processor lacks ", target.name, ", so this runs the plain C fallback"));
    } else {
      cc_ = tuned;
    }
    if (options.threads) UseOpenMp();
    linked_ = CompileLinked(cc_, options.link, folder_);
  }

  std::string Description() const override {
    return Join(cc_, " ") + (runner_.empty() ? "" : ", under " + runner_name_);
  }
  std::vector<std::string> Notes() const override { return notes_; }

  void Build(const std::string& stem, int64_t /*ram_bytes*/) override {
    RunTool(cc_ + SplitCommand(kStrict) + Command{"-c", In(stem + ".c"), "-o", In(stem + ".o")});
    // The test program only has to be quick to build.
    RunTool(cc_ + Command{"-std=c99", "-O0", In("harness.c"), In("host.c"), In(stem + ".o")} + linked_ +
            Command{"-lm", "-o", In(stem + ".exe")});
  }

  void Run(const std::string& stem) override {
    RunTool(runner_ + Command{In(stem + ".exe"), In("request"), In("reply")});
  }

 private:
  // The tools run in the user's folder, where the relative paths in --cc and --run start.
  std::string In(const std::string& name) const { return (folder_ / name).string(); }

  bool ProcessorLacks(std::string_view feature_test) const {
    return !feature_test.empty() && Offers(cc_ + Command{"-march=native"}, Cat("!(", feature_test, ")"));
  }

  void UseNode() {
    RequireProgram("node", "nodejs");
    runner_ = {"node", "--no-warnings", In("wasi.cjs")};
    runner_name_ = "node";
  }

  // A compiler may know the flag and lack the library, so the probe is linked.
  void UseOpenMp() {
    const Command threaded = HasFlag(cc_, "-fopenmp") ? cc_ : cc_ + Command{"-fopenmp"};
    const TemporaryFolder scratch;
    const fs::path probe = scratch.path() / "probe.c";
    WriteFile(probe, "#include <omp.h>\nint main(void) { return _OPENMP + omp_get_thread_num(); }\n");
    if (!HasFlag(cc_, "-fno-openmp") &&
        RunProcess(threaded + Command{probe, "-o", scratch.path() / "probe.exe"}).status == 0) {
      cc_ = threaded;
    } else {
      notes_.push_back(Cat(cc_[0], " builds without OpenMP, so the parts of a kernel run one after another"));
    }
  }

  fs::path folder_;
  Command cc_;
  Command runner_;
  std::string runner_name_;
  Command linked_;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<Toolchain> MakeHostToolchain(const Target& target, const ToolOptions& options,
                                             const fs::path& folder) {
  return std::make_unique<HostToolchain>(target, options, folder);
}

}  // namespace onnxcc
