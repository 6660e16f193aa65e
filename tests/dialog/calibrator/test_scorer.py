import torch

from mlcl_plugins.dialog.calibrator.network import RankCalibrator
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer

CPU = torch.device("cpu")


def test_scores_in_bf16_leave_later_ones_in_fp32_exact():
    torch.manual_seed(0)
    symbols = ["<s>", "<pad>", "</s>", "<unk>", "a", "b", "c"]
    network = RankCalibrator(len(symbols), dim=8, filters=4, dropout=0)
    scorer = FrozenScorer(network, symbols, query_symbols=symbols, response_symbols=symbols)
    queries, responses = torch.tensor([[4, 5, 2]]), torch.tensor([[6, 4, 2]])

    def score(by):
        return by(queries)(torch.tensor([0]), responses)

    exact = score(scorer)
    rounded = scorer.to(CPU, torch.bfloat16)
    assert not torch.equal(score(rounded), exact)
    assert torch.equal(score(scorer.to(CPU, torch.float32)), exact)
    assert torch.equal(score(rounded.to(CPU, torch.float32)), exact)
    assert scorer.to(CPU, torch.bfloat16) is rounded
