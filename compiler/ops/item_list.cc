#include "ops/item_list.h"

#include <algorithm>
#include <span>

#include "ops/composite.h"

namespace onnxcc {

// A leaf holds an item, and any other node two subtrees.
struct ItemList::Tree {
  int64_t size;
  std::shared_ptr<const Form> element;  // Of the items below.
  Datum item;
  std::shared_ptr<const Tree> left;
  std::shared_ptr<const Tree> right;
};

namespace {

using Tree = ItemList::Tree;
using TreePtr = std::shared_ptr<const Tree>;

// A node is rebuilt once one of its subtrees has more than this many times the items of the other.
constexpr int64_t kMostImbalance = 3;

TreePtr NewLeaf(const Datum& item) {
  return std::make_shared<const Tree>(Tree{1, std::make_shared<const Form>(FormOf(item)), item});
}

TreePtr NewParent(const TreePtr& left, const TreePtr& right) {
  std::shared_ptr<const Form> element = left->element;
  if (*element != *right->element) element = std::make_shared<const Form>(Union(*element, *right->element));
  return std::make_shared<const Tree>(Tree{left->size + right->size, element, {}, left, right});
}

void AppendLeaves(const TreePtr& tree, std::vector<TreePtr>& leaves) {
  if (tree->size == 1) return leaves.push_back(tree);
  AppendLeaves(tree->left, leaves);
  AppendLeaves(tree->right, leaves);
}

TreePtr BalancedTree(std::span<const TreePtr> leaves) {
  if (leaves.size() == 1) return leaves[0];
  const size_t half = leaves.size() / 2;
  const TreePtr left = BalancedTree(leaves.first(half));
  return NewParent(left, BalancedTree(leaves.subspan(half)));
}

// Either tree may be null.
TreePtr JoinTrees(const TreePtr& left, const TreePtr& right) {
  if (!left || !right) return left ? left : right;
  const auto [fewer, more] = std::minmax(left->size, right->size);
  if (more <= kMostImbalance * fewer) return NewParent(left, right);
  std::vector<TreePtr> leaves;
  AppendLeaves(left, leaves);
  AppendLeaves(right, leaves);
  return BalancedTree(leaves);
}

TreePtr InsertLeaf(const TreePtr& tree, int64_t position, const TreePtr& leaf) {
  if (!tree || tree->size == 1) return position == 0 ? JoinTrees(leaf, tree) : JoinTrees(tree, leaf);
  const int64_t middle = tree->left->size;
  if (position < middle) return JoinTrees(InsertLeaf(tree->left, position, leaf), tree->right);
  return JoinTrees(tree->left, InsertLeaf(tree->right, position - middle, leaf));
}

TreePtr EraseLeaf(const TreePtr& tree, int64_t position) {
  if (tree->size == 1) return nullptr;
  const int64_t middle = tree->left->size;
  if (position < middle) return JoinTrees(EraseLeaf(tree->left, position), tree->right);
  return JoinTrees(tree->left, EraseLeaf(tree->right, position - middle));
}

Datum ItemIn(const Tree& tree, int64_t position) {
  if (tree.size == 1) return tree.item;
  const int64_t middle = tree.left->size;
  return position < middle ? ItemIn(*tree.left, position) : ItemIn(*tree.right, position - middle);
}

}  // namespace

ItemList::ItemList(const Datums& items) {
  std::vector<TreePtr> leaves;
  for (const Datum& item : items) leaves.push_back(NewLeaf(item));
  if (!leaves.empty()) root_ = BalancedTree(leaves);
}

int64_t ItemList::size() const { return root_ ? root_->size : 0; }

Form ItemList::element() const { return root_ ? *root_->element : Form(); }

Datums ItemList::ToVector() const {
  std::vector<TreePtr> leaves;
  if (root_) AppendLeaves(root_, leaves);
  Datums items;
  for (const TreePtr& leaf : leaves) items.push_back(leaf->item);
  return items;
}

Datum ItemList::At(int64_t position) const { return ItemIn(*root_, position); }

ItemList ItemList::Inserted(int64_t position, const Datum& item) const {
  return ItemList(InsertLeaf(root_, position, NewLeaf(item)));
}

ItemList ItemList::Erased(int64_t position) const { return ItemList(EraseLeaf(root_, position)); }

}  // namespace onnxcc
