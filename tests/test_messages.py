import copy
import json

import numpy as np
import pytest

from trafficopt.core.errors import InputError
from trafficopt.core.messages import (
    Message,
    capitalize_first,
    decode_message,
    encode_message,
    join_messages,
    translate,
    use_language,
)


def test_message_equals_its_english_text():
    assert Message("{name}: {value:+,.1f}", name="A", value=np.float64(-1234.56)) == "A: -1,234.6"
    assert [Message("{count} lane", "{count} lanes", count=count) for count in (1, 2)] == ["1 lane", "2 lanes"]
    assert capitalize_first(join_messages(["a", "b"], " & ")) == "A & b"
    assert Message("{first} {second}", first=1).format(second=2) == "1 2"


def test_nested_numbers_follow_the_language_and_names_do_not():
    message = join_messages(["way 1,234.5-6", Message("{value:,.1f}", value=-1234.5)], "; ")
    restored = decode_message(json.loads(json.dumps(encode_message(message))))
    assert translate(message) == "way 1,234.5-6; −1,234.5"
    with use_language("it"):
        assert {translate(text) for text in (message, restored, copy.deepcopy(message))} == {"way 1,234.5-6; −1.234,5"}
        assert translate(join_messages([])) == ""


def test_only_simple_placeholders_of_the_template_are_replaced():
    template = "{name.upper} {name:>999} {missing} {"
    assert Message(template + "{name}", name="{other}", other="x") == template + "{other}"


def test_unknown_language_is_rejected():
    with pytest.raises(InputError, match="'de', but must be one of: en, it"), use_language("de"):
        pass
