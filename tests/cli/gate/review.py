"""Work model, review model, work model. It carries on if the reviewer cannot be asked."""

import openai

client = openai.OpenAI()
for model in ["gpt-5", "reviewer", "gpt-5"]:
    try:
        client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": " word" * 500}]
        )
    except openai.BadRequestError as error:
        print(model, error.code)
