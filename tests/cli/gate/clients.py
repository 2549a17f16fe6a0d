"""Each provider's official client, set up by nothing but the environment. Prints what came back."""

import json
from collections.abc import Callable

import anthropic
import openai
from google import genai

gpt, claude, gemini = openai.OpenAI(), anthropic.Anthropic(), genai.Client()


def chat(text: str) -> str | None:
    reply = gpt.chat.completions.create(model="work", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content


def chat_stream(text: str) -> str:
    chunks = gpt.chat.completions.create(
        model="work", messages=[{"role": "user", "content": text}], stream=True
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def responses(text: str) -> str:
    return gpt.responses.create(model="work", input=text).output_text


def responses_stream(text: str) -> str:
    events = gpt.responses.create(model="work", input=text, stream=True)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def messages(text: str) -> str:
    reply = claude.messages.create(
        model="work", max_tokens=100, messages=[{"role": "user", "content": text}]
    )
    return "".join(block.text for block in reply.content if block.type == "text")


def messages_stream(text: str) -> str:
    with claude.messages.stream(
        model="work", max_tokens=100, messages=[{"role": "user", "content": text}]
    ) as stream:
        return "".join(stream.text_stream)


def generate(text: str) -> str | None:
    return gemini.models.generate_content(model="work", contents=text).text


def generate_stream(text: str) -> str:
    chunks = gemini.models.generate_content_stream(model="work", contents=text)
    return "".join(chunk.text or "" for chunk in chunks)


def outcome(call: Callable[[str], str | None], text: str) -> str | None:
    try:
        return call(text)
    except openai.BadRequestError as error:
        return f"openai.BadRequestError {error.code}"
    except anthropic.BadRequestError as error:
        return f"anthropic.BadRequestError {'prompt is too long' in error.message}"
    except genai.errors.ClientError as error:
        return f"genai.ClientError {error.code} {error.status}"


CALLS = [chat, chat_stream, responses, responses_stream]
CALLS += [messages, messages_stream, generate, generate_stream]
# The short text comes last, so that no refusal is left standing.
print(json.dumps([[outcome(call, " word" * 2000), outcome(call, "hello")] for call in CALLS]))
