-- Each task's question and answer as plain text, and all its messages as one text. They are NULL where none was recorded.

SELECT tasks.trace_id,
    conversation['question'] AS question,
    conversation['answer'] AS answer,
    conversation['transcript'] AS transcript
FROM tasks LEFT JOIN conversations ON conversations.trace_id = tasks.trace_id
