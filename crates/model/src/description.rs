use crate::Text;
use crate::row::row;

row! {
    /// One column of a table, with what it means.
    pub struct ColumnDescription {
        /// The table.
        pub table_name: Text,
        /// The column.
        pub column_name: Text,
        /// One of text, bigint, double, boolean, timestamp, binary.
        pub data_type: Text,
        /// What the column holds.
        pub description: Text,
        /// What one row of the table is.
        pub table_description: Text,
    }
}

impl ColumnDescription {
    pub fn of<R: crate::Row>(table: &str) -> Vec<Self> {
        let describe = |((name, description), field): (&(&str, &str), &arrow_schema::FieldRef)| Self {
            table_name: table.into(),
            column_name: (*name).into(),
            data_type: Text::const_new(match field.data_type() {
                arrow_schema::DataType::Int64 => "bigint",
                arrow_schema::DataType::Float64 => "double",
                arrow_schema::DataType::Boolean => "boolean",
                arrow_schema::DataType::Binary => "binary",
                arrow_schema::DataType::Timestamp(..) => "timestamp",
                _ => "text",
            }),
            description: (*description).into(),
            table_description: R::DESCRIPTION.into(),
        };
        R::COLUMNS.iter().zip(R::schema().fields()).map(describe).collect()
    }
}
