// What each command found, as text, as JSON and as a web page.
#pragma once

#include <iosfwd>
#include <string>

#include "tools/bench.h"
#include "tools/inspect.h"
#include "tools/run.h"
#include "tools/tune.h"
#include "tools/verify.h"

namespace onnxcc {

void PrintSummary(std::ostream& out, const Inspection& inspection);
void PrintText(std::ostream& out, const Inspection& inspection);
void PrintText(std::ostream& out, const Benchmark& benchmark);
void PrintText(std::ostream& out, const Verdict& verdict);
void PrintText(std::ostream& out, const RunResults& results);
void PrintText(std::ostream& out, const Tuned& tuned);

void PrintJson(std::ostream& out, const Inspection& inspection);
void PrintJson(std::ostream& out, const Benchmark& benchmark);
void PrintJson(std::ostream& out, const Verdict& verdict);
void PrintJson(std::ostream& out, const RunResults& results);
void PrintJson(std::ostream& out, const Tuned& tuned);

// What follows the type of a quantised port in a report, such as "scale 0.5, zero point 3".
std::string QuantizationText(const Quantization& quantization);

// One self-contained page, without scripts.
std::string HtmlPage(const Inspection& inspection);

}  // namespace onnxcc
