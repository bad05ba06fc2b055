// What each command prints for people.
#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <ostream>

#include "cli/console.h"
#include "cli/reports.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

constexpr size_t kLongestNodeName = 48;
constexpr size_t kMostSetsShown = 5;
constexpr size_t kMostLossesShown = 5;

std::string Bytes(int64_t count) { return Grouped(count) + " bytes"; }
std::string BlankIfZero(int64_t count) { return count == 0 ? "" : Grouped(count); }

// Time is shown in microseconds, and anything else as a count.
std::string CostText(double cost, CostUnit unit) {
  return unit == CostUnit::kNanoseconds ? Fixed(cost / 1e3, 2) : Grouped(static_cast<int64_t>(cost));
}

// GMAC/s for time, and for a count how much each MAC takes. It is empty where there is nothing to divide.
std::string RateText(double cost, int64_t macs, CostUnit unit) {
  if (macs == 0 || cost == 0) return "";
  const auto work = static_cast<double>(macs);
  return unit == CostUnit::kNanoseconds ? Fixed(work / cost, 1) : Fixed(cost / work, 2);
}

// The first node's name finds the kernel in a viewer. Exporters put what tells names apart at their ends.
std::string BriefNodes(const Origins& origins) {
  for (const Origin& origin : origins) {
    if (origin.name.empty() || origin.type.empty() || !OperatorsText(origins).starts_with(origin.type))
      continue;
    size_t start = origin.name.size() - std::min(origin.name.size(), kLongestNodeName);
    while (start > 0 && (origin.name[start] & 0xC0) == 0x80) --start;
    return Cat(OperatorsText(origins), " '", start > 0 ? "..." : "", origin.name.substr(start), "'");
  }
  return OperatorsText(origins);
}

void AddPorts(Table& table, const std::string& role, const std::vector<PortSummary>& ports) {
  for (const PortSummary& port : ports) {
    std::string text = Cat(port.name, ": ", port.type);
    if (port.is_state) text += ", in the state";
    if (port.quantization) text += ", " + QuantizationText(*port.quantization);
    table.Add({role, text});
  }
}

std::string ReferenceText(Reference reference) {
  if (reference == Reference::kGolden) return "the golden outputs";
  return reference == Reference::kEvaluator ? "onnxcc's evaluator on the unoptimised graph" : "ONNX Runtime";
}

std::string Mark(const std::ostream& out, bool good) {
  return good ? Painted(out, Colour::kGreen, "ok") : Painted(out, Colour::kRed, "FAILED");
}

void PrintComparisons(std::ostream& out, const std::vector<Comparison>& comparisons) {
  Table table("llrrrr", {"output", "type", "max error", "RMS error", "cosine", "top-1"});
  for (const Comparison& c : comparisons) {
    const auto error = [&](double value) {
      const std::string_view unit = c.in_steps ? " steps" : "";
      return std::isnan(value) ? "-" : Cat(std::setprecision(3), value, unit);
    };
    table.Add({c.name, c.type, error(c.max_error), error(c.rms_error), c.cosine ? Fixed(*c.cosine, 6) : "-",
               c.top1 ? Percent(*c.top1, 1) : "-"});
  }
  if (!comparisons.empty()) table.Print(out);
  for (const Comparison& c : comparisons) {
    if (!c.agrees()) out << "  " << Printable(Cat("'", c.name, "': ", c.mismatch)) << "\n";
  }
}

void PrintTrace(std::ostream& out, const Trace& trace, bool outputs_agree) {
  out << "each node, against " << ReferenceText(trace.reference) << ": ";
  if (!trace.failure.empty()) {
    out << Printable(trace.failure) << "\n";
  } else if (trace.first) {
    out << Printable(Cat("the first tensor that diverges is '", trace.first->name, "', from ", trace.node))
        << "\n";
    PrintComparisons(out, {*trace.first});
  } else {
    out << "all " << trace.tensors << " tensors agree when each is kept as an output\n";
    if (outputs_agree) return;
    out << "  so suspect ";
    if (trace.reference != Reference::kOnnxRuntime)
      out << "the golden data (try --reference onnxruntime) or ";
    out << "an optimisation (try -O0)\n";
  }
}

void PrintQuantization(std::ostream& out, const QuantizationError& error) {
  const std::vector<Comparison> outputs = error.Outputs();
  if (!outputs.empty()) out << "against the float model: " << Mark(out, error.agrees()) << "\n";
  PrintComparisons(out, outputs);
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (const std::optional<double> decibels = error.Decibels(k))
      out << "  "
          << Printable(
                 Cat("'", outputs[k].name, "': the signal is ", Fixed(*decibels, 1), " dB above the noise"))
          << "\n";
  }
  out << "the layers that lose most, as signal over noise on the calibration data:\n";
  Table table("rrrl", {"in all", "weights", "activations", "ONNX nodes"});
  const auto decibels = [](double share) {
    return share > 0 ? Fixed(DecibelsOf(share), 1) + " dB" : "exact";
  };
  const auto part = [&](int bits, double share) {
    return bits == 0 ? "-" : Cat(decibels(share), " in ", bits, " bits");
  };
  for (const LayerLoss& loss : Part(error.losses(), 0, kMostLossesShown)) {
    table.Add({decibels(loss.noise()), part(loss.weight_bits, loss.weight_noise),
               part(loss.activation_bits, loss.activation_noise), BriefNodes(loss.origins)});
  }
  table.Print(out);
}

std::string ValuesText(const Data& data) {
  constexpr int64_t kMostValues = 32;
  const int64_t count = data.tensor.size() + std::ssize(data.strings) + std::ssize(data.items);
  const auto value = [&](int64_t k) {
    if (data.kind == Data::kTensor) return ElementText(data.tensor, k);
    return data.kind == Data::kStrings ? Cat(std::quoted(data.strings[k])) : ValuesText(data.items[k]);
  };
  return Cat("[", Join(Iota(0, std::min(count, kMostValues)), ", ", value),
             count > kMostValues ? ", ...]" : "]");
}

// Each remark once, with the numbers of the kernels that it is about.
void PrintRemarks(std::ostream& out, const std::vector<KernelReport>& kernels) {
  std::map<std::string, std::vector<size_t>> subjects;
  for (size_t k = 0; k < kernels.size(); ++k) {
    for (const std::string& remark : kernels[k].remarks) subjects[remark].push_back(k);
  }
  if (!subjects.empty()) out << "\n";
  for (const auto& [remark, numbers] : subjects)
    out << "  " << remark << " (#" << Join(numbers, ", #") << ")\n";
}

Strings KernelCostHeadings(const Benchmark& benchmark) {
  const bool is_time = benchmark.unit == CostUnit::kNanoseconds;
  const std::string cost = is_time ? "us" : std::string(Name(benchmark.unit));
  const std::string cycles = benchmark.cycles ? "est. cycles" : "";
  const std::string milliseconds = benchmark.mhz ? "est. ms" : "";
  std::string rate = is_time ? "GMAC/s" : "per MAC";
  if (benchmark.cycles) rate = "cycles per MAC";
  return {"#", cost, cycles, milliseconds, "share", rate, "kernel", "shapes", "schedule", "ONNX nodes"};
}

void PrintKernelCosts(std::ostream& out, const Benchmark& benchmark) {
  // Shares and rates go by cycles where there are any, since those are what a chip spends.
  const std::optional<RunCycles>& cycles = benchmark.cycles;
  const auto spent = [&](size_t k) { return cycles ? cycles->kernels[k].board : benchmark.kernels[k].cost; };
  double total = 0;
  for (size_t k = 0; k < benchmark.kernels.size(); ++k) total += spent(k);

  Table table("rrrrrrllll", KernelCostHeadings(benchmark));
  for (size_t k = 0; k < benchmark.kernels.size(); ++k) {
    const KernelReport& kernel = benchmark.report.kernels[k];
    const auto [cost, calls] = benchmark.kernels[k];
    const std::string estimate = cycles ? Grouped(std::llround(spent(k))) : "";
    const std::string milliseconds =
        benchmark.mhz ? Fixed(benchmark.Milliseconds(cycles->kernels[k]), 3) : "";
    const std::string rate = RateText(spent(k), kernel.macs * calls / kernel.bands, benchmark.unit);
    const std::string function = calls == 1 ? kernel.function : Cat(kernel.function, " x", calls);
    table.Add({Cat(k), CostText(cost, benchmark.unit), estimate, milliseconds, Percent(spent(k), total), rate,
               function, kernel.shapes, kernel.schedule, BriefNodes(kernel.origins)});
  }
  table.Print(out);
}

std::string TotalCostText(const Benchmark& benchmark) {
  const bool is_time = benchmark.unit == CostUnit::kNanoseconds;
  std::string text = is_time ? Duration(benchmark.cost)
                             : Cat(CostText(benchmark.cost, benchmark.unit), " ", Name(benchmark.unit));
  const std::string rate = RateText(benchmark.cost, benchmark.report.macs, benchmark.unit);
  if (!rate.empty()) text += Cat(", ", rate, is_time ? " GMAC/s" : " per MAC");
  return text;
}

void PrintTotalCosts(std::ostream& out, const Benchmark& benchmark) {
  Table totals("ll");
  totals.Add({"target", Cat(benchmark.report.target, " (", benchmark.tools, ")")});
  totals.Add({"total", TotalCostText(benchmark)});
  if (benchmark.cycles) {
    const Cycles& cycles = benchmark.cycles->total;
    std::string text = Grouped(std::llround(cycles.board)) + " estimated";
    if (cycles.board > cycles.core)
      text += Cat(", and ", Grouped(std::llround(cycles.core)), " without wait states");
    totals.Add({"cycles", text});
    if (benchmark.mhz)
      totals.Add({"time", Cat(Fixed(benchmark.Milliseconds(cycles), 3), " ms estimated, at ", *benchmark.mhz,
                              " MHz")});
  }
  if (const auto& board = benchmark.board) {
    totals.Add({"flash", Bytes(board->flash_bytes)});
    totals.Add({"RAM", Cat(Bytes(board->ram_bytes), " with inputs, outputs and stack")});
    totals.Add({"stack", Bytes(board->stack_bytes)});
  }
  totals.Print(out);
}

}  // namespace

std::string QuantizationText(const Quantization& quantization) {
  return Cat("scale ", quantization.scale, ", zero point ", quantization.zero_point);
}

void PrintSummary(std::ostream& out, const Inspection& inspection) {
  Table table("ll");
  AddPorts(table, "input", inspection.inputs);
  AddPorts(table, "output", inspection.outputs);
  AddPorts(table, "replaceable", inspection.replaceable);
  if (const auto& report = inspection.report) {
    table.Add({"target", report->target});
    table.Add({"C flags", "-O2 " + report->c_flags});
    if (report->threads > 1)
      table.Add({"threads", Cat(report->threads, ", with -fopenmp or a parallel-for of your own")});
    if (!report->outside_functions.empty()) table.Add({"calls", Join(report->outside_functions)});
    table.Add({"MACs", Cat(Grouped(report->macs), " in ", report->kernels.size(),
                           report->kernels.size() == 1 ? " kernel" : " kernels")});
    if (report->estimated_cycles)
      table.Add(
          {"cycles", Cat("about ", Grouped(*report->estimated_cycles), " (the cost model's estimate)")});
    table.Add({"arena",
               Cat(Bytes(report->arena_bytes), " (lower bound ", Grouped(report->arena_lower_bound), ")")});
    for (size_t k = 0; const Pool& pool : report->pools)
      table.Add({"  in " + pool.name, Cat(Bytes(report->arenas[k++].bytes), " of ", Grouped(pool.bytes))});
    table.Add({"weights", Bytes(report->weight_bytes)});
    table.Add({"code",
               Cat("about ", Bytes(report->estimated_code_bytes), " (an estimate, without the C library)")});
    table.Add({"stack", Cat("about ", Bytes(report->estimated_stack_bytes), " (an estimate)")});
    if (report->weights_file_bytes) table.Add({"weights file", Bytes(*report->weights_file_bytes)});
    if (report->prepared_bytes) table.Add({"prepared", Bytes(*report->prepared_bytes)});
    if (report->state_bytes) table.Add({"state", Bytes(*report->state_bytes)});
  }
  table.Print(out);
}

void PrintText(std::ostream& out, const Inspection& inspection) {
  out << Painted(out, Colour::kBold, Printable(inspection.model)) << "\n";
  PrintSummary(out, inspection);
  out << "\n";
  for (const Obstacle& blocker : inspection.blockers) {
    out << Painted(out, Colour::kRed, "blocker:") << " " << Printable(blocker.problem) << "\n";
    for (const std::string& line : blocker.advice) out << "  " << Printable(line) << "\n";
  }
  if (!inspection.report) return;
  const std::string cycles_heading = inspection.report->estimated_cycles ? "est. cycles" : "";
  Table table("rrrrrll", {"#", "MACs", cycles_heading, "weights", "live RAM", "shapes", "ONNX nodes"});
  for (size_t k = 0; const KernelReport& kernel : inspection.report->kernels) {
    const std::string cycles = kernel.estimated_cycles ? Grouped(*kernel.estimated_cycles) : "";
    table.Add({Cat(k++), BlankIfZero(kernel.macs), cycles, BlankIfZero(kernel.weight_bytes),
               Grouped(kernel.live_bytes), kernel.shapes, BriefNodes(kernel.origins)});
  }
  table.Print(out);
  PrintRemarks(out, inspection.report->kernels);
}

void PrintText(std::ostream& out, const Benchmark& benchmark) {
  PrintKernelCosts(out, benchmark);
  out << "\n";
  PrintTotalCosts(out, benchmark);
}

void PrintText(std::ostream& out, const Verdict& verdict) {
  if (verdict.benchmark) {
    PrintText(out, *verdict.benchmark);
    out << "\n";
  }
  const bool many = verdict.sets.size() > kMostSetsShown;
  const auto reference_of = [&](const SetVerdict& set) {
    return verdict.quantization ? "onnxcc's evaluator on the integer graph" : ReferenceText(set.reference);
  };
  for (size_t shown = 0; const SetVerdict& set : verdict.sets) {
    // Of many sets, only the first few that differ are shown one by one.
    if (many && (set.agrees() || ++shown > kMostSetsShown)) continue;
    out << Printable(set.name) << ", against " << reference_of(set) << ": " << Mark(out, set.agrees())
        << "\n";
    if (!set.failure.empty()) out << "  " << Printable(set.failure) << "\n";
    PrintComparisons(out, set.outputs);
  }
  if (many) {
    out << "all " << verdict.sets.size() << " sets, against " << reference_of(verdict.sets[0]) << ": "
        << std::ranges::count_if(verdict.sets, &SetVerdict::agrees) << " agree\n";
    PrintComparisons(out, verdict.Totals());
  }
  if (verdict.quantization) PrintQuantization(out, *verdict.quantization);
  if (const auto& accuracy = verdict.accuracy) {
    out << "accuracy on " << Grouped(accuracy->samples) << " samples: " << Percent(accuracy->generated, 1)
        << ", and " << Percent(accuracy->reference, 1) << " for the "
        << (verdict.quantization ? "float model" : "reference") << "\n";
  }
  if (verdict.trace) PrintTrace(out, *verdict.trace, verdict.agrees());
  out << Mark(out, verdict.agrees()) << ": the outputs " << (verdict.agrees() ? "agree" : "differ") << " for "
      << verdict.target << " (" << Printable(verdict.tools) << ")\n";
}

void PrintText(std::ostream& out, const Tuned& tuned) {
  const bool counted = tuned.unit != CostUnit::kNanoseconds;
  const std::string unit =
      std::array{"us", "instructions", "estimated cycles", "cycles"}[static_cast<size_t>(tuned.unit)];
  const auto cost = [&](double value) { return CostText(value, tuned.unit); };
  Table table("rrlll", {unit, "tuned", "schedule", "in its place", "ONNX nodes"});
  for (const TunedKernel& kernel : tuned.kernels) {
    table.Add({cost(kernel.untuned_cost), cost(kernel.cost), kernel.untuned_schedule,
               kernel.cost < kernel.untuned_cost ? kernel.schedule : "", BriefNodes(kernel.origins)});
  }
  table.Print(out);
  out << "\n";
  const auto total = [&](double value) { return counted ? Cat(cost(value), " ", unit) : Duration(value); };
  Table totals("ll");
  totals.Add({"target", Cat(tuned.target, " (", tuned.tools, ")")});
  totals.Add({"untuned", total(tuned.untuned_cost)});
  totals.Add({"tuned", total(tuned.cost)});
  totals.Print(out);
}

void PrintText(std::ostream& out, const RunResults& results) {
  for (const RunResults::Set& set : results.sets) {
    out << Painted(out, Colour::kBold, Printable(set.name)) << "\n";
    for (const auto& [name, data] : set.outputs) {
      out << Printable(Cat("  ", name, ": ", TypeText(data), " = ", ValuesText(data))) << "\n";
    }
  }
}

}  // namespace onnxcc
