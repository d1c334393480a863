//! The shape of an update. It is typed because a long reply sends tens of thousands of them.

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a, T> {
    pub session_id: &'a str,
    pub update: Update<'a, T>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Update<'a, T> {
    #[serde(flatten)]
    pub fields: T,
    pub session_update: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk<T> {
    pub message_id: String,
    pub content: T,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content<'a> {
    Text { text: &'a str },
}
