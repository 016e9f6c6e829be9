"""int8 quantization of a graph's weight multiplications, with batch-independent scales.

ONNX Runtime's dynamic quantization computes one scale for a whole batch, so a sentence's result
would depend on the others. The ONNX functions MatMul, Gemm and LSTM below replace the operators of
the same names. The runtime constant-folds their operations on weights when it loads the graph.
"""

from collections.abc import Mapping

import onnx
import onnx.inliner

_DOMAIN = "xparse"
_RUNTIME_DOMAIN = "com.microsoft"
# The attributes of a Gemm that is torch's `Linear`.
_LINEAR_ATTRIBUTES = {"alpha": 1, "beta": 1, "transB": 1}

# The scales that map the maximum magnitude of `values` over `axes` to `max_level`.
_COMPUTE_SCALES = """
ComputeScales (values, axes, max_level) => (scales) {
    maxima = ReduceMax <keepdims = 0> (values, axes)
    minima = ReduceMin <keepdims = 0> (values, axes)
    negated_minima = Neg (minima)
    epsilon = Constant <value_float = 1e-20> ()
    limits = Max (maxima, negated_minima, epsilon)
    scales = Div (limits, max_level)
}
"""

# Weights have 7 bits, because sums of 8-bit products overflow on a CPU with only AVX2.
_QUANTIZE_COLUMNS = """
QuantizeColumns (weights) => (quantized, scales, zero_points) {
    axes = Constant <value_ints = [0]> ()
    max_level = Constant <value_float = 63.0> ()
    scales = xparse.ComputeScales (weights, axes, max_level)
    shape = Shape (scales)
    zero_points = ConstantOfShape <value = int8[1] {0}> (shape)
    quantized = QuantizeLinear <axis = 1> (weights, scales, zero_points)
}
"""

# Each row of `inputs` is quantized at a scale of its maximum magnitude / 127.
_MATMUL = """
MatMul (inputs, weights) => (outputs) {
    quantized_weights, weight_scales, weight_zero_points = xparse.QuantizeColumns (weights)
    rows = Flatten <axis = -1> (inputs)
    axes = Constant <value_ints = [1]> ()
    max_level = Constant <value_float = 127.0> ()
    scales = xparse.ComputeScales (rows, axes, max_level)
    row_count = Shape (scales)
    zero_points = ConstantOfShape <value = uint8[1] {128}> (row_count)
    quantized_rows = QuantizeLinear <axis = 0> (rows, scales, zero_points)
    unit_scale = Constant <value_float = 1.0> ()
    zero_point = Constant <value = uint8 {128}> ()
    unscaled = com.microsoft.MatMulIntegerToFloat (
        quantized_rows, quantized_weights, unit_scale, weight_scales, zero_point
    )
    scale_column = Unsqueeze (scales, axes)
    output_rows = Mul (unscaled, scale_column)
    leading_shape = Shape <end = -1> (inputs)
    column_count = Shape (weight_scales)
    shape = Concat <axis = 0> (leading_shape, column_count)
    outputs = Reshape <allowzero = 1> (output_rows, shape)
}
"""

_GEMM = """
Gemm (inputs, weights, bias) => (outputs) {
    transposed = Transpose (weights)
    product = xparse.MatMul (inputs, transposed)
    outputs = Add (product, bias)
}
"""

# A convolution's input is normalized, so it has a constant scale, and is quantized before it is
# copied into windows. Values are clipped at about 10 standard deviations.
_QUANTIZE_AND_PAD = """
QuantizeAndPad (normalized, pads, gains, offsets) => (padded, scale) {
    gain_magnitudes = Abs (gains)
    deviation = ReduceMean <keepdims = 0> (gain_magnitudes)
    deviation_count = Constant <value_float = 10.0> ()
    centered_limit = Mul (deviation, deviation_count)
    offset_magnitudes = Abs (offsets)
    max_offset = ReduceMax <keepdims = 0> (offset_magnitudes)
    limit = Add (centered_limit, max_offset)
    max_level = Constant <value_float = 127.0> ()
    scale = Div (limit, max_level)
    zero_point = Constant <value = uint8 {128}> ()
    quantized = QuantizeLinear (normalized, scale, zero_point)
    padded = Pad (quantized, pads, zero_point)
}
"""

_PREQUANTIZED_GEMM = """
PrequantizedGemm (inputs, weights, bias, scale) => (outputs) {
    transposed = Transpose (weights)
    quantized_weights, weight_scales, weight_zero_points = xparse.QuantizeColumns (transposed)
    zero_point = Constant <value = uint8 {128}> ()
    product = com.microsoft.MatMulIntegerToFloat (
        inputs, quantized_weights, scale, weight_scales, zero_point
    )
    outputs = Add (product, bias)
}
"""
# The operators from which `Convolutions` computes a linear layer's input, last to first.
_WINDOW_OPERATORS = ("Reshape", "Gather", "Pad", "LayerNormalization")

# The runtime's int8 LSTM scales its inputs, and its hidden state at each step, by their range in
# the batch. Two sentinel features make each range constant. In the inputs they are `limit` and
# `-limit`. In the hidden state they are two extra units, which a saturated cell holds at 1 and -1.
_APPEND_SENTINELS = """
AppendSentinels (values, limit) => (extended) {
    signs = Constant <value_floats = [1.0, -1.0]> ()
    pair = Mul (signs, limit)
    leading_shape = Shape <end = -1> (values)
    pair_shape = Shape (pair)
    shape = Concat <axis = 0> (leading_shape, pair_shape)
    sentinels = Expand (pair, shape)
    extended = Concat <axis = -1> (values, sentinels)
}
"""

_REMOVE_SENTINELS = """
RemoveSentinels (extended) => (values) {
    start = Constant <value_ints = [0]> ()
    end = Constant <value_ints = [-2]> ()
    axes = Constant <value_ints = [-1]> ()
    values = Slice (extended, start, end, axes)
}
"""

# Converts (1, 4 * hidden, input) to the runtime's layout, with zero weights for the sentinels.
_QUANTIZE_GATES = """
QuantizeGates (weights) => (quantized, scales, zero_points) {
    transposed = Transpose <perm = [2, 0, 1]> (weights)
    gates_shape = Constant <value_ints = [0, 4, -1]> ()
    gates = Reshape (transposed, gates_shape)
    pads = Constant <value_ints = [0, 0, 0, 2, 0, 2]> ()
    padded = Pad (gates, pads)
    matrix = Flatten (padded)
    quantized_matrix, column_scales, column_zero_points = xparse.QuantizeColumns (matrix)
    axes = Constant <value_ints = [0]> ()
    quantized = Unsqueeze (quantized_matrix, axes)
    scales = Unsqueeze (column_scales, axes)
    zero_points = Unsqueeze (column_zero_points, axes)
}
"""

# Inputs are clipped at `logit_limit` / the mean norm of a gate's weights. The rounding error of a
# gate's logit is then about logit_limit / 440, and inputs that often exceeded the limit would
# saturate the gates anyway. x, w, r, b, h, c and y are the names in ONNX's LSTM specification.
_LSTM = """
LSTM <hidden_size> (inputs, input_weights, recurrent_weights, bias, hidden, cell)
    => (outputs, final_hidden, final_cell) {
    axes = Constant <value_ints = [-1]> ()
    norms = ReduceL2 (input_weights, axes)
    mean_norm = ReduceMean <keepdims = 0> (norms)
    logit_limit = Constant <value_float = 16.0> ()
    limit = Div (logit_limit, mean_norm)
    negated_limit = Neg (limit)
    clipped = Clip (inputs, negated_limit, limit)
    x = xparse.AppendSentinels (clipped, limit)
    hidden_limit = Constant <value_float = 1.0> ()
    h = xparse.AppendSentinels (hidden, hidden_limit)
    saturated_cell = Constant <value_float = 1e9> ()
    c = xparse.AppendSentinels (cell, saturated_cell)

    w, w_scales, w_zero_points = xparse.QuantizeGates (input_weights)
    r, r_scales, r_zero_points = xparse.QuantizeGates (recurrent_weights)
    gates_shape = Constant <value_ints = [1, 8, -1]> ()
    gate_biases = Reshape (bias, gates_shape)
    pads = Constant <value_ints = [0, 0, 0, 0, 0, 2]> ()
    saturating_bias = Constant <value_float = 20.0> ()
    padded = Pad (gate_biases, pads, saturating_bias)
    b = Flatten (padded)

    y, y_h, y_c = com.microsoft.DynamicQuantizeLSTM <hidden_size: int = @hidden_size> (
        x, w, r, b, "", h, c, "", w_scales, w_zero_points, r_scales, r_zero_points
    )
    outputs = xparse.RemoveSentinels (y)
    final_hidden = xparse.RemoveSentinels (y_h)
    final_cell = xparse.RemoveSentinels (y_c)
}
"""

_FUNCTIONS = (
    _COMPUTE_SCALES,
    _QUANTIZE_COLUMNS,
    _MATMUL,
    _GEMM,
    _QUANTIZE_AND_PAD,
    _PREQUANTIZED_GEMM,
    _APPEND_SENTINELS,
    _REMOVE_SENTINELS,
    _QUANTIZE_GATES,
    _LSTM,
)


def quantize_graph(graph: bytes) -> bytes:
    """Return `graph` with torch's `Linear` and unidirectional `LSTM` in int8, the rest in fp32."""
    model = onnx.load_from_string(graph)
    constants = {initializer.name for initializer in model.graph.initializer}
    weight_matrices: set[str] = set()
    producers = {name: node for node in model.graph.node for name in node.output}
    for node in model.graph.node:
        attributes = {
            attribute.name: onnx.helper.get_attribute_value(attribute)
            for attribute in node.attribute
        }
        if constants.issuperset(node.input):
            constants.update(node.output)
            if node.op_type == "Transpose":
                weight_matrices.update(node.output)
        elif node.op_type == "MatMul" and node.input[1] in weight_matrices:
            node.domain = _DOMAIN
        elif node.op_type == "Gemm" and {"alpha": 1, "beta": 1} | attributes == _LINEAR_ATTRIBUTES:
            node.domain = _DOMAIN
            node.ClearField("attribute")
            _prequantize_windows(node, producers)
        elif node.op_type == "LSTM" and [*attributes] == ["hidden_size"] and not node.input[4]:
            node.domain = _DOMAIN
            node.attribute[0].i += 2  # the sentinel units
            del node.input[4]  # sequence_lens

    for domain in (_DOMAIN, _RUNTIME_DOMAIN):
        model.opset_import.add(domain=domain, version=1)
    opsets = ", ".join(f'"{opset.domain}": {opset.version}' for opset in model.opset_import)
    model.functions.extend(
        onnx.parser.parse_function(f'<domain: "{_DOMAIN}", opset_import: [{opsets}]> {source}')
        for source in _FUNCTIONS
    )
    return onnx.inliner.inline_local_functions(model).SerializeToString()


def _prequantize_windows(gemm: onnx.NodeProto, producers: Mapping[str, onnx.NodeProto]) -> None:
    """If `gemm` is a convolution's, quantize its input earlier. `producers` is keyed by output."""
    chain = [gemm]
    for operator in _WINDOW_OPERATORS:
        producer = producers.get(chain[-1].input[0])
        if producer is None or producer.op_type != operator:
            return
        chain.append(producer)
    *_, pad, normalization = chain
    pad.domain, pad.op_type = _DOMAIN, "QuantizeAndPad"
    pad.ClearField("attribute")
    pad.input[2:] = normalization.input[1:]
    pad.output.append(scale := f"{pad.output[0]}:scale")
    gemm.op_type = "PrequantizedGemm"
    gemm.input.append(scale)
