"""`/v1/embeddings`, through the official `openai` package."""

import numpy as np
import openai
import pytest
from tokenizers import Tokenizer

from tests import samples


def embeddings(server, key="limited"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0).embeddings


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "user": "someone"}])
def test_any_model_name_gets_the_served_encoder(texts, options):
    inputs = ["late parcel", "refund " * 9000]
    reply = embeddings(texts).create(model="text-embedding-3-small", input=inputs, **options)
    native = texts.call("/embed", inputs=inputs)
    assert reply.model == native["encoder_version"]
    assert [(each.index, each.truncated) for each in reply.data] == [(0, False), (1, True)]
    vectors = np.float32([each.embedding for each in reply.data])
    assert np.array_equal(vectors, np.float32(native["embeddings"]))


def test_one_string_is_one_input_and_its_tokens_are_counted(texts):
    reply = embeddings(texts).create(model="any", input="my late parcel")
    tokenizer = Tokenizer.from_file(str(next(texts.project.glob("versions/*/tokenizer.json"))))
    assert len(reply.data) == 1
    assert reply.usage.total_tokens == len(tokenizer.encode("my late parcel"))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"input": [101, 7]}, "check_embedding_ctx_length"),
        ({"input": [[101, 7]]}, "check_embedding_ctx_length"),
        ({"input": "refund", "dimensions": 3}, "Leave `dimensions` out"),
        ({"input": ["refund", ""]}, r"inputs\[1\]"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_a_remedy(texts, options, remedy):
    with pytest.raises(openai.BadRequestError, match=remedy) as refused:
        embeddings(texts).create(model="any", **options)
    assert refused.value.code == "invalid_input"


def test_a_wrong_key_is_an_authentication_error(texts):
    with pytest.raises(openai.AuthenticationError, match="API key"):
        embeddings(texts, "wrong").create(model="any", input="refund")


def test_an_image_model_reads_base64(images):
    picture = samples.b64(samples.picture("red", 1))
    reply = embeddings(images).create(model="any", input=picture)
    native = images.call("/embed", inputs=[picture])["embeddings"][0]
    assert np.array_equal(np.float32(reply.data[0].embedding), np.float32(native))
