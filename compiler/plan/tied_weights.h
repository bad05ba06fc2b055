// A language model often uses one matrix twice: its rows are the embeddings of the tokens, and it gives the
// logits. Exporters may even store it twice, once transposed. The product needs it packed, and a few rows are
// cheap to gather from any layout, so the gathers read the packed copy and the other goes:
//
//   %table[token, i1]      becomes      %packed[token / 48, i1, token % 48]
#pragma once

#include <vector>

#include "ir/graph.h"

namespace onnxcc {

class TiedWeights {
 public:
  // Finds the large constant matrices of which the graph only gathers rows.
  explicit TiedWeights(const Graph& graph);

  // Tells it that `packed`, a load of a constant, gives the same as `load`.
  void NotePacking(const Expr& load, const Expr& packed);
  // The same graph, in which the gathers read those packed copies.
  Graph Shared(const Graph& graph) const;

 private:
  struct Table {
    Tensor rows;
    // Once a packed copy is known: its indices for the element at `axes`.
    std::optional<Tensor> packed;
    Indices axes;
    Indices indices;
  };

  std::vector<Table> tables_;
};

}  // namespace onnxcc
