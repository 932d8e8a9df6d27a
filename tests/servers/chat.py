"""Response bodies of the OpenAI and Anthropic APIs, with a usage of 100 input and 10 output tokens."""


def build_chat_body(kind, text, is_truncated=False):
    if kind == "openai":
        choice = {"message": {"content": text}, "finish_reason": "length" if is_truncated else "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    return {
        "content": [{"type": "thinking", "thinking": "..."}, {"type": "text", "text": text}],
        "stop_reason": "max_tokens" if is_truncated else "end_turn",
        "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10},
    }
