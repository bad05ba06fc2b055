"""Writes model.onnx: the digit classifier's convolutions, then two new layers and a loss.

The weights of the new layers are inputs, so that the application owns them and can change them.
"""

from pathlib import Path

import onnx
import onnx.parser

HERE = Path(__file__).parent
NETWORK = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_model.py">
symbols (float[1, 1, 8, 8] image, int64[1] label, float[16, 256] hidden, float[4, 16] last) => (float loss) {
    conv1 = Conv<pads = [1, 1, 1, 1]>(image, conv1_weight, conv1_bias)
    relu1 = Relu(conv1)
    conv2 = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(relu1, conv2_weight, conv2_bias)
    relu2 = Relu(conv2)
    features = Flatten(relu2)
    mixed = Gemm<transB = 1>(features, hidden)
    bent = Tanh(mixed)
    scores = Gemm<transB = 1>(bent, last)
    loss = SoftmaxCrossEntropyLoss(scores, label)
}
"""

model = onnx.parser.parse_model(NETWORK)
digits = onnx.load(HERE / "../../models/digits_f32/model.onnx")
model.graph.initializer.extend(w for w in digits.graph.initializer if w.name.startswith("conv"))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, HERE / "model.onnx")
