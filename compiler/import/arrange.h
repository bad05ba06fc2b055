// Puts the nodes of a Source in an order in which they can be built.
//
// A walk back from the outputs finds the live nodes, and the names that a subgraph captures from the graphs
// around it. A topological sort then orders the live nodes. Of those that are ready it takes the earliest in
// the file, so a file that is already sorted keeps its order.
//
//   y = Relu(a)                 a = Neg(x)
//   b = Abs(x)       becomes    y = Relu(a)      if y is the only output.
//   a = Neg(x)
#pragma once

#include "import/source.h"

namespace onnxcc {

// Arranges the main graph, its subgraphs and the functions. Refuses cycles, undefined names, recursion and
// models past the limits of source.h. It may be called again after the nodes were changed.
void Arrange(Source& source);

}  // namespace onnxcc
