//! Simple and prepared statements.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, IntervalUnit, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::ParamValues;
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters;
use datafusion_postgres::arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch, into_pg_type};
use datafusion_postgres::pgwire::api::portal::{Format, Portal};
use datafusion_postgres::pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use datafusion_postgres::pgwire::api::results::{FieldInfo, QueryResponse, Response, Tag};
use datafusion_postgres::pgwire::api::stmt::QueryParser;
use datafusion_postgres::pgwire::api::store::PortalStore;
use datafusion_postgres::pgwire::api::{ClientInfo, ClientPortalStore, Type};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::PgWireBackendMessage;
use datafusion_postgres::pgwire::messages::extendedquery::Execute;
use datafusion_postgres::pgwire::messages::response::TransactionStatus;
use datafusion_postgres::pgwire::messages::simplequery::Query;
use futures::Sink;
use tracelake_model::AuditAction;
use tracelake_query::workers::{Failure, FailureKind, Rows, Statement, Workers};

use crate::access::{Door, Holder};
use crate::audit::Audit;
use crate::row_format::Request;

/// Where a connection keeps its `statement_timeout`, in milliseconds.
const TIMEOUT: &str = "tracelake.timeout";

#[derive(Clone)]
pub(super) struct Queries {
    pub(super) workers: Arc<Workers>,
    pub(super) door: Arc<Door>,
    pub(super) audit: Audit,
}

#[derive(Clone)]
pub(super) struct Prepared {
    sql: String,
    statement: Statement,
    types: Vec<Option<String>>,
    columns: SchemaRef,
    parameters: SchemaRef,
}

fn refusal(failure: Failure) -> PgWireError {
    let code = match failure.kind {
        FailureKind::Query => "42000",
        FailureKind::Limit => "54000",
        FailureKind::Timeout => "57014",
        FailureKind::Server => "58000",
    };
    PgWireError::UserError(Box::new(ErrorInfo::new("ERROR".into(), code.into(), failure.message)))
}

fn mistake(message: impl ToString) -> PgWireError {
    refusal(Failure::new(FailureKind::Query, message))
}

fn sql_type(given: &Type) -> Option<&'static str> {
    Some(match *given {
        Type::BOOL => "BOOLEAN",
        Type::INT2 | Type::INT4 | Type::INT8 => "BIGINT",
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => "DOUBLE",
        Type::TEXT | Type::VARCHAR => "VARCHAR",
        Type::TIMESTAMPTZ | Type::TIMESTAMP => "TIMESTAMP(6) WITH TIME ZONE",
        Type::DATE => "DATE",
        Type::INTERVAL => "INTERVAL",
        Type::INT2_ARRAY | Type::INT4_ARRAY | Type::INT8_ARRAY => "BIGINT[]",
        Type::FLOAT4_ARRAY | Type::FLOAT8_ARRAY => "DOUBLE[]",
        Type::TEXT_ARRAY | Type::VARCHAR_ARRAY => "VARCHAR[]",
        _ => return None,
    })
}

/// The encoder would send a time beyond the calendar as NULL, and overflow on a duration of many centuries.
fn sendable(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let strictly = |to| cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() });
    let proof = match column.data_type() {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => &DataType::Utf8,
        DataType::Duration(_) => &DataType::Interval(IntervalUnit::MonthDayNano),
        _ => return strictly(wanted),
    };
    let too_large = |_| ArrowError::CastError("a time or a duration is out of range; cast it to BIGINT".into());
    strictly(proof).map_err(too_large).and_then(|_| strictly(wanted))
}

/// Statements here do not depend on each other, so a failure spoils no later one, such as a rollback to a savepoint.
fn forget_failure(client: &mut impl ClientInfo) {
    if client.transaction_status() == TransactionStatus::Error {
        client.set_transaction_status(TransactionStatus::Transaction);
    }
}

fn holder_of(client: &impl ClientInfo) -> Arc<Holder> {
    client.session_extensions().get().unwrap_or_default()
}

impl Queries {
    async fn split(&self, holder: &Holder, sql: &str) -> PgWireResult<Vec<Statement>> {
        Ok(self
            .workers
            .ask(&self.door.sight_of(holder), &Request::Split { sql: sql.into() }, &[], None)
            .await
            .map_err(refusal)?
            .0)
    }

    /// The request is sent only if the statement is a query.
    async fn respond(
        &self,
        client: &mut (impl ClientInfo + Send),
        statement: &Statement,
        (request, values): (Request, Rows),
        (format, described): (&Format, Option<&SchemaRef>),
    ) -> PgWireResult<Response> {
        let rows = match statement {
            Statement::Begin => return Ok(Response::TransactionStart(Tag::new("BEGIN"))),
            Statement::End(tag) => return Ok(Response::TransactionEnd(Tag::new(tag))),
            Statement::Harmless(tag) => return Ok(Response::Execution(Tag::new(tag))),
            Statement::SetTimeout(millis) => {
                client.metadata_mut().insert(TIMEOUT.into(), millis.to_string());
                return Ok(Response::Execution(Tag::new("SET")));
            }
            Statement::Query => {
                let millis =
                    client.metadata().get(TIMEOUT).and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
                let holder = holder_of(client);
                self.audit.note(&holder, AuditAction::Query, request.sql());
                let sight = self.door.sight_of(&holder);
                let answer = self.workers.ask(&sight, &request, &[values], millis.map(Duration::from_millis)).await;
                answer.map_err(refusal)?.1.pop().unwrap_or_default()
            }
        };
        // The client reads the rows by the types that it was told, which a parameter's value must not change.
        let schema = described.unwrap_or(&rows.schema).clone();
        let conform = |batch: &RecordBatch| {
            let columns = batch.columns().iter().zip(schema.fields());
            let columns = columns.map(|(column, field)| Ok(("", sendable(column, field.data_type())?)));
            RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>, ArrowError>>()?)
        };
        let batches = rows.batches.iter().map(conform).collect::<Result<Vec<_>, _>>().map_err(mistake)?;
        let fields = Arc::new(arrow_schema_to_pg_fields(&schema, format, None)?);
        let for_rows = fields.clone();
        let encoded = batches.into_iter().flat_map(move |batch| encode_recordbatch(for_rows.clone(), batch));
        Ok(Response::Query(QueryResponse::new(fields, futures::stream::iter(encoded))))
    }
}

#[async_trait::async_trait]
impl SimpleQueryHandler for Queries {
    async fn on_query<C>(&self, client: &mut C, query: Query) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        forget_failure(client);
        self._on_query(client, query).await
    }

    async fn do_query<C>(&self, client: &mut C, sql: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        // Every result is held until the last is ready.
        const MOST_QUERIES: usize = 16;
        let statements = self.split(&holder_of(client), sql).await?;
        let mut responses = Vec::new();
        if statements.iter().filter(|statement| matches!(statement, Statement::Query)).count() > MOST_QUERIES {
            return Err(refusal(Failure::new(
                FailureKind::Limit,
                format!("send at most {MOST_QUERIES} queries at once"),
            )));
        }
        for (index, statement) in statements.iter().enumerate() {
            let request = Request::Postgres { sql: sql.into(), index, types: Vec::new() };
            responses
                .push(self.respond(client, statement, (request, Rows::default()), (&Format::UnifiedText, None)).await?);
        }
        responses.extend(statements.is_empty().then_some(Response::EmptyQuery));
        Ok(responses)
    }
}

#[async_trait::async_trait]
impl QueryParser for Queries {
    type Statement = Prepared;

    async fn parse_sql<C>(&self, client: &C, sql: &str, types: &[Option<Type>]) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let holder = holder_of(client);
        let statement = match &self.split(&holder, sql).await?[..] {
            [] => return Ok(None),
            [statement] => statement.clone(),
            _ => return Err(mistake("a prepared statement holds one query")),
        };
        let types: Vec<_> = types.iter().map(|given| Some(sql_type(given.as_ref()?)?.to_owned())).collect();
        let mut described = Vec::new();
        if matches!(statement, Statement::Query) {
            let request = Request::Postgres { sql: sql.into(), index: 0, types: types.clone() };
            described = self.workers.ask(&self.door.sight_of(&holder), &request, &[], None).await.map_err(refusal)?.1;
        }
        let parameters = described.pop().unwrap_or_default().schema;
        let columns = described.pop().unwrap_or_default().schema;
        Ok(Some(Prepared { sql: sql.into(), statement, types, columns, parameters }))
    }

    fn get_parameter_types(&self, prepared: &Prepared) -> PgWireResult<Vec<Type>> {
        prepared.parameters.fields().iter().map(|field| into_pg_type(field.data_type())).collect()
    }

    fn get_result_schema(&self, prepared: &Prepared, format: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        arrow_schema_to_pg_fields(&prepared.columns, format.unwrap_or(&Format::UnifiedText), None)
    }
}

#[async_trait::async_trait]
impl ExtendedQueryHandler for Queries {
    type Statement = Prepared;
    type QueryParser = Self;

    fn query_parser(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    async fn on_execute<C>(&self, client: &mut C, message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        forget_failure(client);
        self._on_execute(client, message).await
    }

    async fn do_query<C>(&self, client: &mut C, portal: &Portal<Prepared>, _: usize) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let Prepared { sql, statement, types, columns, .. } = &portal.statement.statement;
        let request = Request::Postgres { sql: sql.clone(), index: 0, types: types.clone() };
        self.respond(client, statement, (request, values(portal)?), (&portal.result_column_format, Some(columns))).await
    }
}

/// The bound parameters, as one row. One that comes as text without a type stays text, for the worker to read.
fn values(portal: &Portal<Prepared>) -> PgWireResult<Rows> {
    let prepared = &portal.statement.statement;
    let wanted = |(index, field): (usize, &arrow::datatypes::FieldRef)| match prepared.types.get(index) {
        Some(Some(_)) => None,
        _ if portal.parameter_format.is_text(index) && !field.data_type().is_nested() => Some(DataType::Utf8),
        _ => Some(field.data_type().clone()),
    };
    let wanted: Vec<_> =
        prepared.parameters.fields().iter().enumerate().take(portal.parameter_len()).map(wanted).collect();
    let ParamValues::List(values) =
        deserialize_parameters(portal, &wanted.iter().map(Option::as_ref).collect::<Vec<_>>())?
    else {
        return Ok(Rows::default());
    };
    let columns = values
        .iter()
        .map(|value| Ok(("", value.value.to_array().map_err(mistake)?)))
        .collect::<PgWireResult<Vec<_>>>()?;
    Ok(RecordBatch::try_from_iter(columns)
        .map_or_else(|_| Rows::default(), |row| Rows { schema: row.schema(), batches: vec![row] }))
}
