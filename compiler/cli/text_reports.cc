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
std::string Unless0(int64_t count) { return count == 0 ? "" : Grouped(count); }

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
    const auto& q = port.quantization;
    table.Add({role, Cat(port.name, ": ", port.type, port.is_state ? ", in the state" : "",
                         q ? Cat(", scale ", q->scale, ", zero point ", q->zero_point) : "")});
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
      return std::isnan(value) ? "-" : Cat(std::setprecision(3), value, c.in_steps ? " steps" : "");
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
    if (!outputs_agree) {
      out << "  so suspect "
          << (trace.reference == Reference::kOnnxRuntime
                  ? ""
                  : "the golden data (try --reference onnxruntime) or ")
          << "an optimisation (try -O0)\n";
    }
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

}  // namespace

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
  const bool has_cycles = inspection.report->estimated_cycles.has_value();
  const auto row = [&](Strings cells, const std::string& cycles) {
    if (has_cycles) cells.insert(cells.begin() + 2, cycles);
    return cells;
  };
  Table table(has_cycles ? "rrrrrll" : "rrrrll",
              row({"#", "MACs", "weights", "live RAM", "shapes", "ONNX nodes"}, "est. cycles"));
  for (size_t k = 0; const KernelReport& kernel : inspection.report->kernels) {
    table.Add(row({Cat(k++), Unless0(kernel.macs), Unless0(kernel.weight_bytes), Grouped(kernel.live_bytes),
                   kernel.shapes, BriefNodes(kernel.origins)},
                  Grouped(kernel.estimated_cycles.value_or(0))));
  }
  table.Print(out);
  PrintRemarks(out, inspection.report->kernels);
}

void PrintText(std::ostream& out, const Benchmark& benchmark) {
  const bool counted = benchmark.unit != CostUnit::kNanoseconds;
  const std::string unit(Name(benchmark.unit));
  const auto cost = [&](double value) {
    return counted ? Grouped(static_cast<int64_t>(value)) : Fixed(value / 1e3, 2);
  };
  const auto rate = [&](double value, int64_t macs) {
    if (macs == 0 || value == 0) return std::string();
    return counted ? Fixed(value / static_cast<double>(macs), 2)
                   : Fixed(static_cast<double>(macs) / value, 1);
  };
  // Shares and rates go by cycles where there are any, since those are what a chip spends.
  const std::optional<RunCycles>& cycles = benchmark.cycles;
  const auto spent = [&](size_t k) { return cycles ? cycles->kernels[k].board : benchmark.kernels[k].cost; };
  const auto row = [&](Strings cells, const std::string& own_cycles, const std::string& time) {
    if (cycles) cells.insert(cells.begin() + 2, own_cycles);
    if (benchmark.mhz) cells.insert(cells.begin() + 3, time);
    return cells;
  };
  const auto time = [&](const Cycles& part) {
    return benchmark.mhz ? Fixed(benchmark.Milliseconds(part), 3) : "";
  };
  double sum = 0;
  for (size_t k = 0; k < benchmark.kernels.size(); ++k) sum += spent(k);

  const Strings heads =
      row({"#", counted ? unit : "us", "share", counted ? Cat(cycles ? "cycles " : "", "per MAC") : "GMAC/s",
           "kernel", "shapes", "schedule", "ONNX nodes"},
          "est. cycles", "est. ms");
  Table table(std::string(heads.size() - 4, 'r') + "llll", heads);
  for (size_t k = 0; k < benchmark.kernels.size(); ++k) {
    const KernelReport& kernel = benchmark.report.kernels[k];
    const int64_t calls = benchmark.kernels[k].calls;
    table.Add(row({Cat(k), cost(benchmark.kernels[k].cost), Percent(spent(k), sum),
                   rate(spent(k), kernel.macs * calls / kernel.bands),
                   calls == 1 ? kernel.function : Cat(kernel.function, " x", calls), kernel.shapes,
                   kernel.schedule, BriefNodes(kernel.origins)},
                  Grouped(std::llround(spent(k))), cycles ? time(cycles->kernels[k]) : ""));
  }
  table.Print(out);

  out << "\n";
  Table totals("ll");
  const std::string overall = rate(benchmark.cost, benchmark.report.macs);
  totals.Add({"target", Cat(benchmark.report.target, " (", benchmark.tools, ")")});
  totals.Add({"total", Cat(counted ? cost(benchmark.cost) + " " + unit : Duration(benchmark.cost),
                           overall.empty() ? "" : Cat(", ", overall, counted ? " per MAC" : " GMAC/s"))});
  if (cycles) {
    const std::string core = Cat(", and ", Grouped(std::llround(cycles->total.core)), " without wait states");
    totals.Add({"cycles", Cat(Grouped(std::llround(cycles->total.board)), " estimated",
                              cycles->total.board > cycles->total.core ? core : "")});
    if (benchmark.mhz)
      totals.Add({"time", Cat(time(cycles->total), " ms estimated, at ", *benchmark.mhz, " MHz")});
  }
  if (const auto& board = benchmark.board) {
    totals.Add({"flash", Bytes(board->flash_bytes)});
    totals.Add({"RAM", Cat(Bytes(board->ram_bytes), " with inputs, outputs and stack")});
    totals.Add({"stack", Bytes(board->stack_bytes)});
  }
  totals.Print(out);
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
  const auto cost = [&](double value) {
    return counted ? Grouped(static_cast<int64_t>(value)) : Fixed(value / 1e3, 2);
  };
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
