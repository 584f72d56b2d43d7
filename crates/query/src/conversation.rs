//! `conversation(spans)`: a struct of a trace's `question`, `answer`, `transcript` and `messages`, from a list of structs
//! that have the columns of its spans.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use tracelake_conversation::{Conversation, Message, read};
use tracelake_model::{Row, Span};

use crate::nested::{lists_of, structs_of};

pub(crate) fn conversation() -> ScalarUDF {
    Reader(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Reader(Signature);

impl ScalarUDFImpl for Reader {
    fn name(&self) -> &str {
        "conversation"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(as_structs(&[])?.data_type().clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mistake = || exec_datafusion_err!("conversation() takes a list of spans, as the view `messages` gives it");
        let traces = ColumnarValue::values_to_arrays(&arguments.args)?.pop().ok_or_else(mistake)?;
        let mut conversations = Vec::new();
        for spans in traces.as_list_opt::<i32>().ok_or_else(mistake)?.iter() {
            let Some(spans) = spans else {
                conversations.push(Conversation::default());
                continue;
            };
            let spans = spans.as_struct_opt().filter(|spans| spans.null_count() == 0).ok_or_else(mistake)?;
            conversations.push(read(&Span::from_batch(&RecordBatch::from(spans)).map_err(|_| mistake())?));
        }
        Ok(ColumnarValue::Array(as_structs(&conversations)?))
    }
}

fn as_structs(conversations: &[Conversation]) -> Result<ArrayRef> {
    let all = conversations.iter().flat_map(|conversation| &conversation.messages);
    let of_messages = |part: fn(&Message) -> &str| {
        Arc::new(all.clone().map(|message| Some(part(message))).collect::<StringArray>()) as ArrayRef
    };
    let lengths = conversations.iter().map(|conversation| conversation.messages.len());
    let messages = structs_of(vec![
        ("span_id", of_messages(|message| &message.span_id)),
        ("position", Arc::new(lengths.clone().flat_map(|length| 1..=length as i64).collect::<Int64Array>())),
        ("role", of_messages(|message| message.role.as_str())),
        ("text", of_messages(|message| &message.text)),
        ("kind", of_messages(|message| message.kind.as_str())),
        ("in_subagent", Arc::new(all.clone().map(|message| Some(message.in_subagent)).collect::<BooleanArray>())),
    ]);
    let texts = |part: fn(&Conversation) -> Option<String>| {
        Arc::new(conversations.iter().map(part).collect::<StringArray>()) as ArrayRef
    };
    Ok(structs_of(vec![
        ("question", texts(|conversation| conversation.question.clone())),
        ("answer", texts(|conversation| conversation.answer.clone())),
        ("transcript", texts(Conversation::transcript)),
        ("messages", lists_of(messages, lengths)?),
    ]))
}
