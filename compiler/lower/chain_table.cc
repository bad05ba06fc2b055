// A chain runs as a loop over a constant table. The first cell of a line names a kernel, or a move of rows,
// and the others hold the arguments that change from call to call:
//
//   for (line = 0; line < 61; ++line) {
//     if (table[line][0] < 1) conv(workspace + table[line][1], image + table[line][2] * 96);
//     else ...
//   }
#include <algorithm>

#include "lower/assembler.h"
#include "lower/statements.h"

namespace onnxcc {
namespace {

// One case of the loop's body, with the columns that its lines have in the table.
struct TableCase {
  Statements statements;
  std::vector<Ints> columns;
  size_t lines_written = 0;
};

// A binary search for the case whose number is `choice`, among [first, end).
Statements Dispatch(const Expr& choice, std::vector<TableCase>& cases, int64_t first, int64_t end) {
  if (end - first == 1) return std::move(cases[first].statements);
  const int64_t middle = (first + end) / 2;
  return When(choice < middle, Dispatch(choice, cases, first, middle), Dispatch(choice, cases, middle, end));
}

void SubstituteIn(Statements& statements, const Exprs& from, const Exprs& to) {
  for (Statement& statement : statements) {
    for (Expr& operand : statement.operands) operand = Substitute(operand, from, to);
    SubstituteIn(statement.body, from, to);
    SubstituteIn(statement.otherwise, from, to);
  }
}

bool Mentions(const Statements& statements, const Expr& symbol) {
  return std::ranges::any_of(OperandsOf(statements), [&](const Expr& e) { return Uses(e, symbol); });
}

class ChainLowering {
 public:
  ChainLowering(Assembler& assembler, const ChainStep& chain) : assembler_(assembler), chain_(chain) {}

  Statements Lower() {
    for (int band = 0; band < std::ssize(chain_.bands); ++band) AddBand(band);
    AddMoves();
    const int64_t width = std::ssize(cells_);
    Ints cells;
    for (const ChainStep::Turn& turn : chain_.turns) {
      for (size_t k = 0; k < turn.moves.size(); ++k) AppendLine(std::ssize(chain_.bands), cells);
      AppendLine(turn.band, cells);
      line_ends_[turn.band].push_back(std::ssize(cells) / width);
    }
    const int64_t lines = std::ssize(cells) / width;
    const Expr table = assembler_.AddTable({lines, width}, cells, "depth-first order");
    const Expr line = Counter("line", lines);
    Exprs elements;
    for (int64_t k = 0; k < width; ++k)
      elements.push_back(Cast(DType::kIndex, Element(table, line * width + k)));
    Statements body = Dispatch(cells_[0], cases_, 0, std::ssize(cases_));
    SubstituteIn(body, cells_, elements);
    return line.Is(Op::kConst) ? body
                               : Statements{{Statement::kFor, {line, LinesNeeded(lines)}, std::move(body)}};
  }

 private:
  // Stands for an element of the current line.
  Expr Cell(int64_t column) {
    while (std::ssize(cells_) <= column) cells_.push_back(Symbol("cell", {0, kIndexLimit}));
    return cells_[column];
  }

  // Gives the case a further column, unless all its lines agree or it has a column with these values already.
  Expr Column(TableCase& own, Ints values) {
    if (values.empty()) return 0;
    if (std::ranges::count(values, values[0]) == std::ssize(values)) return values[0];
    const int64_t column = std::ranges::find(own.columns, values) - own.columns.begin();
    if (column == std::ssize(own.columns)) own.columns.push_back(std::move(values));
    return Cell(column + 1);
  }

  void AddBand(int number) {
    const ChainStep::Band& band = chain_.bands[number];
    TableCase& own = cases_.emplace_back(TableCase{When(band.guard, {assembler_.CallKernel(band.kernel)})});
    Exprs cells;
    for (size_t k = 0; k < band.variables.size(); ++k) {
      Ints values;
      for (const ChainStep::Turn& turn : chain_.turns) {
        if (turn.band == number) values.push_back(turn.values[k]);
      }
      cells.push_back(Mentions(own.statements, band.variables[k]) ? Column(own, std::move(values)) : 0);
    }
    SubstituteIn(own.statements, band.variables, cells);
  }

  void AddMoves() {
    std::vector<ChainStep::Move> moves;
    for (const ChainStep::Turn& turn : chain_.turns)
      moves.insert(moves.end(), turn.moves.begin(), turn.moves.end());
    if (moves.empty()) return;
    TableCase& own = cases_.emplace_back();
    const auto column = [&](int64_t ChainStep::Move::*field) {
      Ints values;
      for (const ChainStep::Move& move : moves) values.push_back(move.*field);
      return Column(own, std::move(values));
    };
    const auto address = [&](const Expr& offset) {
      return assembler_.AddressOf({chain_.workspace, offset}, DType::kU8, DType::kU8);
    };
    const Exprs arguments = {address(column(&ChainStep::Move::to)), address(column(&ChainStep::Move::from)),
                             column(&ChainStep::Move::bytes)};
    const char* function = assembler_.target().style.has_fast_memcpy ? "move_bytes" : "move_blocks";
    own.statements = {RuntimeCall(function, arguments)};
  }

  void AppendLine(int64_t number, Ints& cells) {
    TableCase& own = cases_[number];
    const size_t end = cells.size() + cells_.size();
    cells.push_back(number);
    for (const Ints& column : own.columns) cells.push_back(column[own.lines_written]);
    cells.resize(end);
    ++own.lines_written;
  }

  // Below the bounds of its sizes, a chain ends with the last band that any of its results needs.
  Expr LinesNeeded(int64_t lines) {
    Expr needed = 0;
    for (int band = 0; band < std::ssize(chain_.bands); ++band) {
      const std::optional<Expr>& turns = chain_.bands[band].turns_needed;
      if (!turns) continue;
      Ints ends = line_ends_[band];
      ends.insert(ends.begin(), 0);
      const Expr end =
          turns->AsInt()
              ? Expr(ends[turns->payload()])
              : Cast(DType::kIndex,
                     Element(assembler_.AddTable({std::ssize(ends)}, ends, "depth-first ends"), *turns));
      needed = Max(needed, end);
    }
    return needed == 0 ? lines : needed;
  }

  Assembler& assembler_;
  const ChainStep& chain_;
  std::vector<TableCase> cases_;  // One for each band, and then one for the moves if there are any.
  Exprs cells_ = {Symbol("cell", {0, kIndexLimit})};
  // For each band, the lines up to and including each of its turns.
  absl::flat_hash_map<int, Ints> line_ends_;
};

}  // namespace

Statements LowerChain(Assembler& assembler, const ChainStep& chain) {
  return ChainLowering(assembler, chain).Lower();
}

}  // namespace onnxcc
