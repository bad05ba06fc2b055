#include <absl/strings/str_replace.h>

#include <algorithm>
#include <filesystem>

#include "cli/console.h"
#include "cli/reports.h"

namespace onnxcc {
namespace {

constexpr std::string_view kStyle = R"(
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
)";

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
      body_ += Cat("<line x1='", kLeft, "' x2='", kWidth, "' y1='", Y(amount), "' y2='", Y(amount), "'/>\n");
      Label(kLeft - 6, Y(amount) + 4, "end", Grouped(amount));
    }
    for (size_t k = 0; k < kernels; k += 1 + kernels / kMostLabels) {
      Label((X(k) + X(k + 1)) / 2, Y(0) + 14, "middle", Cat(k));
    }
  }

  // Covers the kernels from `first` to `last` and the amounts from `low` to `high`.
  void Box(size_t first, size_t last, int64_t low, int64_t high, std::string_view style,
           std::string_view tip) {
    const double width = X(last + 1) - X(first);
    const double gap = std::min(1.0, width / 8);
    body_ += Cat("<rect x='", X(first) + gap, "' width='", width - 2 * gap, "' y='", Y(high), "' height='",
                 std::max(Y(low) - Y(high), 0.5), "' ", style, "><title>", Escaped(tip), "</title></rect>\n");
  }

  void MarkPeak(size_t kernel, const std::string& text) {
    Box(kernel, kernel, 0, most_, "class='peak'", text);
    const bool on_left = 2 * kernel < kernels_;
    Label(X(on_left ? kernel : kernel + 1), kTop - 6, on_left ? "start" : "end", text, "peak");
  }

  std::string Svg() const {
    return Cat("<svg role='img' viewBox='0 0 ", kWidth, " ", Y(0) + kTop, "'>\n", body_, "</svg>\n");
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
  void Label(double x, double y, std::string_view anchor, std::string_view text, std::string_view kind = "") {
    body_ += Cat("<text class='", kind, "' x='", x, "' y='", y, "' text-anchor='", anchor, "'>",
                 Escaped(text), "</text>\n");
  }

  size_t kernels_;
  int64_t most_;
  double height_;
  std::string body_;
};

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
  return "<h2>Arena</h2><p>Each box is a buffer: its addresses, over the kernels during which it "
         "lives.</p>\n" +
         chart.Svg();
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
  const auto card = [](std::string_view label, const std::string& value) {
    return Cat("<div><small>", label, "</small><b>", Escaped(value), "</b></div>");
  };
  const auto optional = [&](std::string_view label, std::optional<int64_t> figure) {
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

std::string PortRows(std::string_view role, const std::vector<PortSummary>& ports) {
  return Join(ports, "", [&](const PortSummary& port) {
    const auto& q = port.quantization;
    return Cat("<tr><th>", role, "<td>", Escaped(port.name), "<td>", Escaped(port.type),
               port.is_state ? ", in the state" : "", "<td>",
               q ? Cat("scale ", q->scale, ", zero point ", q->zero_point) : "", "\n");
  });
}

std::string KernelTable(const Report& report) {
  std::string html =
      "<h2>Kernels</h2><p>The ONNX nodes of a row were fused into one kernel. Point at one for its "
      "name.</p>\n"
      "<table><tr><th class='number'>#<th>ONNX nodes<th>shapes and schedule<th class='number'>MACs"
      "<th class='number'>weights<th class='number'>live RAM\n";
  for (size_t k = 0; const KernelReport& kernel : report.kernels) {
    html += Cat("<tr><td class='number'>", k++, "<td>");
    for (const Origin& origin : kernel.origins) {
      if (origin.type.empty()) continue;
      html +=
          Cat("<span class='node' title=\"", Escaped(origin.name), "\">", Escaped(origin.type), "</span>");
    }
    html += Cat("<td>", Escaped(kernel.shapes), "<br><small>", Escaped(kernel.schedule),
                Join(kernel.remarks, "", [](const std::string& remark) { return "<br>" + Escaped(remark); }),
                "</small>");
    for (const int64_t amount : {kernel.macs, kernel.weight_bytes, kernel.live_bytes}) {
      html += Cat("<td class='number'>", Grouped(amount));
    }
    html += "\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::string HtmlPage(const Inspection& inspection) {
  const std::string title = Escaped(std::filesystem::path(inspection.model).filename().string());
  const auto& report = inspection.report;
  std::string html =
      Cat("<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>",
          "<meta name='viewport' content='width=device-width'>\n<title>", title, "</title>\n<style>", kStyle,
          "</style>\n<h1>", title, "</h1>\n", report ? Cards(*report) : "", "<table>",
          PortRows("input", inspection.inputs), PortRows("output", inspection.outputs),
          PortRows("replaceable", inspection.replaceable), "</table>\n");
  for (const std::string& note : inspection.notes) html += Cat("<p>Note: ", Escaped(note), "</p>\n");
  if (!inspection.blockers.empty()) {
    html += "<h2>Blockers</h2><ul>\n";
    for (const Obstacle& blocker : inspection.blockers) {
      html += Cat("<li>", Escaped(blocker.problem), "<p>", Join(blocker.advice, "<br>", Escaped), "</p>\n");
    }
    html += "</ul>\n";
  }
  if (report) {
    html += ArenaMap(*report) + Bars(*report, "MACs per kernel", &KernelReport::macs, 1) +
            Bars(*report, "Weight bytes per kernel", &KernelReport::weight_bytes, 0) + KernelTable(*report);
  }
  return html + "</html>\n";
}

}  // namespace onnxcc
