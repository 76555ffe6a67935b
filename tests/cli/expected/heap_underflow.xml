<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>heap_underflow</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 1</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>16</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 2</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>17</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 4</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>18</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 8</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>19</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 16</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>20</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x5</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 32</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>21</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x6</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 1</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>23</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x7</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>24</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x8</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>25</line></frame>
    </stack>
    <auxwhat>Address 0x? is 1 bytes before a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_underflow</obj><fn>main</fn><file>heap_underflow.c</file><line>15</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x8</unique></pair>
    <pair><count>1</count><unique>0x7</unique></pair>
    <pair><count>1</count><unique>0x6</unique></pair>
    <pair><count>1</count><unique>0x5</unique></pair>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
