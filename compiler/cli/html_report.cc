// The page of `inspect --html`. Every text from the model passes through Escaped() on its way into a
// template.
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include <algorithm>
#include <filesystem>

#include "cli/console.h"
#include "cli/reports.h"

namespace onnxcc {
namespace {

// support/ownership.cc recognises the page by how it begins.
constexpr const char* kPage = R"(<!DOCTYPE html>
<html lang='en'><meta charset='utf-8'><meta name='viewport' content='width=device-width'>
<title>${title}</title>
<style>
:root { color-scheme: light dark; --ink: #1c2430; --soft: #667085; --line: #d9dee6; --card: #f4f6f9; --peak: #d6336c }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaf0; --soft: #98a2b3; --line: #39414e; --card: #20252d } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); max-width: 1040px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; margin: 0 0 12px; overflow-wrap: anywhere }
h2 { font-size: 16px; margin: 22px 0 2px }
p, small, th { color: var(--soft); margin: 2px 0 6px }
.cards { display: flex; flex-wrap: wrap; gap: 10px; margin-bottom: 10px }
.cards div { background: var(--card); border-radius: 8px; padding: 8px 14px; flex: 1; white-space: nowrap }
.cards b { display: block; font-size: 18px }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; vertical-align: top; padding: 3px 10px 3px 0; border-bottom: 1px solid var(--line) }
td { overflow-wrap: anywhere }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.node { display: inline-block; background: var(--card); border-radius: 4px; padding: 0 6px; margin: 1px 3px 1px 0 }
svg { width: 100%; font-size: 11px }
svg text { fill: var(--soft) }
svg line { stroke: var(--line) }
svg rect:hover { fill-opacity: 1 }
svg rect { fill-opacity: .75 }
svg rect.peak { fill: none; stroke: var(--peak); stroke-width: 2; stroke-dasharray: 5 3 }
svg text.peak { fill: var(--peak); font-weight: 600 }
</style>
<h1>${title}</h1>
${cards}<table>${ports}</table>
${sections}</html>
)";

constexpr const char* kArenaHeading =
    "<h2>Arena</h2><p>Each box is a buffer: its addresses, over the kernels during which it lives.</p>\n";

constexpr const char* kKernelTable =
    "<h2>Kernels</h2><p>The ONNX nodes of a row were fused into one kernel. Point at one for its name.</p>\n"
    "<table><tr><th class='number'>#<th>ONNX nodes<th>shapes and schedule"
    "<th class='number'>MACs<th class='number'>weights<th class='number'>live RAM\n"
    "$0</table>\n";

constexpr const char* kKernelRow =
    "<tr><td class='number'>${number}<td>${nodes}<td>${shapes}<br><small>${schedule}</small>"
    "<td class='number'>${macs}<td class='number'>${weights}<td class='number'>${live}\n";

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// An SVG drawing with a column for each kernel and an amount up the side.
class Chart {
 public:
  Chart(size_t kernels, int64_t most, double height)
      : kernels_(std::max<size_t>(kernels, 1)), most_(std::max<int64_t>(most, 1)), height_(height) {
    for (const int64_t amount : {int64_t{0}, most_ / 2, most_}) {
      body_ += absl::Substitute("<line x1='$0' x2='$1' y1='$2' y2='$2'/>\n", kLeft, kWidth, Y(amount));
      Label(kLeft - 6, Y(amount) + 4, "end", Grouped(amount));
    }
    for (size_t k = 0; k < kernels; k += 1 + kernels / kMostLabels) {
      Label((X(k) + X(k + 1)) / 2, Y(0) + 14, "middle", Cat(k));
    }
  }

  // Covers the kernels from `first` to `last` and the amounts from `low` to `high`.
  void Box(size_t first, size_t last, int64_t low, int64_t high, const std::string& style,
           std::string_view tip) {
    const double width = X(last + 1) - X(first);
    const double gap = std::min(1.0, width / 8);
    const double height = std::max(Y(low) - Y(high), 0.5);
    body_ += absl::Substitute("<rect x='$0' width='$1' y='$2' height='$3' $4><title>$5</title></rect>\n",
                              X(first) + gap, width - 2 * gap, Y(high), height, style, Escaped(tip));
  }

  void MarkPeak(size_t kernel, const std::string& text) {
    Box(kernel, kernel, 0, most_, "class='peak'", text);
    if (2 * kernel < kernels_) {
      Label(X(kernel), kTop - 6, "start", text, "peak");
    } else {
      Label(X(kernel + 1), kTop - 6, "end", text, "peak");
    }
  }

  std::string Svg() const {
    return absl::Substitute("<svg role='img' viewBox='0 0 $0 $1'>\n$2</svg>\n", kWidth, Y(0) + kTop, body_);
  }

 private:
  static constexpr double kWidth = 1000;
  static constexpr double kLeft = 80;
  static constexpr double kTop = 20;
  static constexpr size_t kMostLabels = 40;

  double X(size_t kernel) const {
    return kLeft + (kWidth - kLeft) * static_cast<double>(kernel) / static_cast<double>(kernels_);
  }
  double Y(int64_t amount) const {
    return kTop + height_ * (1 - static_cast<double>(amount) / static_cast<double>(most_));
  }
  void Label(double x, double y, const char* anchor, std::string_view text, const char* css_class = "") {
    body_ += absl::Substitute("<text class='$0' x='$1' y='$2' text-anchor='$3'>$4</text>\n", css_class, x, y,
                              anchor, Escaped(text));
  }

  size_t kernels_;
  int64_t most_;
  double height_;
  std::string body_;
};

// Consecutive shades get hues between green and violet that are far enough apart to tell.
std::string Fill(size_t shade) { return Cat("fill='hsl(", 165 + shade * 37 % 110, " 55% 52%)'"); }

std::string ArenaMap(const Report& report) {
  if (report.arena_bytes == 0 || report.kernels.empty()) return "";
  Chart chart(report.kernels.size(), report.arena_bytes, 240);
  std::vector<int64_t> bases = {0};  // The arenas of several pools lie one above the other.
  for (const Arena& arena : report.arenas) bases.push_back(bases.back() + arena.bytes);
  for (size_t shade = 0; const BufferReport& buffer : report.buffers) {
    const int64_t start = bases[buffer.arena] + buffer.offset;
    chart.Box(std::max(buffer.first_kernel, 0),
              std::clamp<int64_t>(buffer.last_kernel, 0, std::ssize(report.kernels) - 1), start,
              start + buffer.bytes, Fill(shade++),
              Cat(buffer.name, ": ", Grouped(buffer.bytes), " bytes at ", Grouped(buffer.offset),
                  report.pools.empty() ? "" : " in " + report.pools[buffer.arena].name));
  }
  const auto peak = std::ranges::max_element(report.kernels, {}, &KernelReport::live_bytes);
  chart.MarkPeak(peak - report.kernels.begin(),
                 Cat("peak: ", Grouped(peak->live_bytes), " bytes live in ", OperatorsText(peak->origins)));
  return kArenaHeading + chart.Svg();
}

std::string Bars(const Report& report, std::string_view title, int64_t KernelReport::*amount, size_t shade) {
  int64_t most = 0;
  for (const KernelReport& kernel : report.kernels) most = std::max(most, kernel.*amount);
  if (most == 0) return "";
  Chart chart(report.kernels.size(), most, 80);
  for (size_t k = 0; k < report.kernels.size(); ++k) {
    const KernelReport& kernel = report.kernels[k];
    chart.Box(k, k, 0, kernel.*amount, Fill(shade),
              Cat(Grouped(kernel.*amount), ": ", NodesText(kernel.origins)));
  }
  return Cat("<h2>", title, "</h2>\n", chart.Svg());
}

std::string Cards(const Report& report) {
  const auto card = [](const char* label, const std::string& value) {
    return absl::Substitute("<div><small>$0</small><b>$1</b></div>", label, Escaped(value));
  };
  const auto optional = [&](const char* label, std::optional<int64_t> figure) {
    return figure ? card(label, Grouped(*figure)) : "";
  };
  return Cat("<div class='cards'>", card("target", report.target), card("MACs", Grouped(report.macs)),
             optional("cycles, estimated", report.estimated_cycles),
             card("weight bytes", Grouped(report.weight_bytes)),
             card("code bytes, about", Grouped(report.estimated_code_bytes)),
             card("arena bytes", Grouped(report.arena_bytes)),
             card("arena lower bound", Grouped(report.arena_lower_bound)),
             optional("state bytes", report.state_bytes), optional("prepared bytes", report.prepared_bytes),
             "</div>\n");
}

std::string PortRows(const char* role, const std::vector<PortSummary>& ports) {
  return Join(ports, "", [&](const PortSummary& port) {
    const std::string type = port.is_state ? port.type + ", in the state" : port.type;
    const std::string quantization = port.quantization ? QuantizationText(*port.quantization) : "";
    return absl::Substitute("<tr><th>$0<td>$1<td>$2<td>$3\n", role, Escaped(port.name), Escaped(type),
                            quantization);
  });
}

std::string KernelRow(size_t number, const KernelReport& kernel) {
  std::string nodes;
  for (const Origin& origin : kernel.origins) {
    if (origin.type.empty()) continue;
    nodes += absl::Substitute(R"(<span class='node' title="$0">$1</span>)", Escaped(origin.name),
                              Escaped(origin.type));
  }
  std::string schedule = Escaped(kernel.schedule);
  for (const std::string& remark : kernel.remarks) schedule += "<br>" + Escaped(remark);
  return absl::StrReplaceAll(kKernelRow, {{"${number}", Cat(number)},
                                          {"${nodes}", nodes},
                                          {"${shapes}", Escaped(kernel.shapes)},
                                          {"${schedule}", schedule},
                                          {"${macs}", Grouped(kernel.macs)},
                                          {"${weights}", Grouped(kernel.weight_bytes)},
                                          {"${live}", Grouped(kernel.live_bytes)}});
}

std::string KernelTable(const Report& report) {
  std::string rows;
  for (size_t k = 0; k < report.kernels.size(); ++k) rows += KernelRow(k, report.kernels[k]);
  return absl::Substitute(kKernelTable, rows);
}

std::string BlockerList(const std::vector<Obstacle>& blockers) {
  if (blockers.empty()) return "";
  const auto item = [](const Obstacle& blocker) {
    return absl::Substitute("<li>$0<p>$1</p>\n", Escaped(blocker.problem),
                            Join(blocker.advice, "<br>", Escaped));
  };
  return absl::Substitute("<h2>Blockers</h2><ul>\n$0</ul>\n", Join(blockers, "", item));
}

}  // namespace

std::string HtmlPage(const Inspection& inspection) {
  const std::string title = Escaped(std::filesystem::path(inspection.model).filename().string());
  const std::string ports = PortRows("input", inspection.inputs) + PortRows("output", inspection.outputs) +
                            PortRows("replaceable", inspection.replaceable);
  std::string sections;
  for (const std::string& note : inspection.notes)
    sections += absl::Substitute("<p>Note: $0</p>\n", Escaped(note));
  sections += BlockerList(inspection.blockers);
  const std::optional<Report>& report = inspection.report;
  if (report) {
    sections += ArenaMap(*report) + Bars(*report, "MACs per kernel", &KernelReport::macs, 1) +
                Bars(*report, "Weight bytes per kernel", &KernelReport::weight_bytes, 0) +
                KernelTable(*report);
  }
  return absl::StrReplaceAll(kPage, {{"${title}", title},
                                     {"${cards}", report ? Cards(*report) : ""},
                                     {"${ports}", ports},
                                     {"${sections}", sections}});
}

}  // namespace onnxcc
